privacy:
  epsilon: 1
  delta: 1e-6
  trust: secure
  colluding: 1
synthesizer:
  rows: 100
