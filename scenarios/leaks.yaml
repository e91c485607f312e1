# Does our default leak? Every attack, against five hospitals at ε = 1.
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
attacks: [membership, linkage, property, extraction, audit]
