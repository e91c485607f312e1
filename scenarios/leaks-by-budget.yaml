# How much more gets out at a larger ε?
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
attacks:
  membership: {shadows: 4}
  linkage:
  audit: {shadows: 4}
sweep:
  privacy.epsilon: [1, 4, 16, 64]
