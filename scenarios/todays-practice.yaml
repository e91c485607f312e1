# Do explanations from real rows leak, and does noise added afterwards help?
# Each is tried with an ordinary model and an overfitted one, which also leaks by itself.
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
privacy: {trust: none}
attacks: [membership, linkage]
sweep:
  explanations.source: [real, real-noised]
  explanations.model: [released, overfitted]
