# The same patients, spread over 2 to 100 hospitals: does the secure sum keep the noise from growing?
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
sweep:
  hospitals.count: [2, 5, 20, 100]
  privacy.trust: [secure, central, local]
  repeats: 3
