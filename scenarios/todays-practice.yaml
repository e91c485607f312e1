# Do explanations from real rows leak, and does noise added afterwards help?
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
privacy: {trust: none}
explanations: {model: overfitted}
attacks: [membership, linkage]
sweep:
  explanations.source: [real, real-noised]
