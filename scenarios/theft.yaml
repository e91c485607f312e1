# How fast can the model be stolen? What does each defence buy, and what does it cost the patient?
# Each setting trains its own model. To compare them on one, add --set privacy.noise_seed=0.
# Each setting trains its own model. With --set privacy.noise_seed=0 they all defend the same one.
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
attacks:
  extraction: {queries: 200}
sweep:
  explanations:
    - {both_outcomes: true}
    - {both_outcomes: false} # the default, to which each of the others adds
    - {max_k: 1}
    - {margin: 0.05}
    - {hide_risk: true}
    - {query_budget: 25}
    - {max_k: 1, margin: 0.05, hide_risk: true, query_budget: 25}
