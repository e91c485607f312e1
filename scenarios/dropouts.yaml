# What is lost when hospitals drop out in the middle of a run? ε stays at 1.
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
hospitals: {count: 10}
sweep:
  hospitals.dropouts: [0, 1, 3, 5]
  privacy.trust: [secure, local]
  repeats: 5
