# What does a curious server learn about one hospital, with the secure sum and without it?
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
attacks:
  property: {column: diabetes, category: "yes"}
sweep:
  privacy.trust: [secure, local]
