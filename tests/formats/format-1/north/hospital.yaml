# This hospital's own terms. No coordinator can change them.
format_version: 1
name: north
version: 0.1.0
table: table.csv
patient_id: null
limit:
  epsilon: 3.0
  delta: 1.0e-06
peers: 1
colluding: 1
