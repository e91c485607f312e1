# How fast can the model be stolen? What does each defence buy, and what does it cost the patient?
# In each repeat, every setting defends the same model.
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
attacks:
  extraction: {queries: 200}
sweep:
  explanations:
    - {both_outcomes: false} # the default, with which each of the others is compared
    - {both_outcomes: true}
    - {max_k: 1}
    - {margin: 0.05}
    - {hide_risk: true}
    - {query_budget: 25}
    - {max_k: 1, margin: 0.05, hide_risk: true, query_budget: 25}
  repeats: 3
