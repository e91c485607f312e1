# Does it matter that hospitals differ in size, or in how many of their patients are ill?
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
hospitals: {count: 10}
sweep:
  hospitals.split: [iid, size-skew, label-skew]
  privacy.trust: [secure, central, local]
  repeats: 3
