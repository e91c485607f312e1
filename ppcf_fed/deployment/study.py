"""study.yaml: the settings that a coordinator chooses."""

STUDY = "study.yaml"

TEMPLATE = """\
# What the next run trains. This section, and `synthesizer`, `classifier` and `seed`, are as in a scenario.
privacy:
  epsilon: 1
  delta: 1e-6
  trust: secure
  colluding: 1
"""
