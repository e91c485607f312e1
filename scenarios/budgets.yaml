# What does federation cost us, and which ε do we need?
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
sweep:
  privacy.epsilon: [0.25, 0.5, 1, 2, 4]
  privacy.trust: [secure, central, local, alone, none]
  repeats: 5
