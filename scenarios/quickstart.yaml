# Five hospitals predict diabetes together, at ε = 1, with nobody trusted.
data:
  train: nhanes/train.csv
  test: nhanes/test.csv
  schema: nhanes/columns.yaml
hospitals:
  count: 5
  split: iid
privacy:
  epsilon: 1
  delta: 1e-6
  trust: secure
