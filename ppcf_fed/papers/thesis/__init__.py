"""Nelson, "Privacy-Preserving Counterfactual Explanations To Help Humans Contest AI-Based Decisions"."""
