# What does federation cost across the 464 hospitals of the International Stroke Trial?
data:
  needs: >-
    the International Stroke Trial database (Sandercock, Niewada and Członkowska 2011; ODC-By) from
    https://doi.org/10.7488/ds/104, as one file with the schema's columns and `hospital`. That is `h` and the
    original's HOSPNUM. `poor_outcome` is yes for a patient who was dead or dependent at six months.
    List the hospitals in a text file too, one on each line (--set hospitals.split.names=FILE)
  schema:
    target: poor_outcome
    positive: "yes"
    columns:
      age: {unit: years, range: [16, 100], decimals: 0, mutable: false}
      sex: {mutable: false, categories: [female, male]}
      delay_hours: {label: time from the stroke to treatment, unit: hours, range: [0, 48], decimals: 0, direction: down}
      consciousness: {mutable: false, categories: [alert, drowsy, unconscious]}
      systolic_bp: {label: systolic blood pressure, unit: mmHg, range: [60, 300], decimals: 0, mutable: false}
      stroke_type: {mutable: false, categories: [LACS, PACS, POCS, TACS, OTH]}
      noticed_on_waking: &fact {mutable: false, categories: ["no", "yes"]}
      atrial_fibrillation: &fact_or_blank {mutable: false, categories: ["no", "yes"], missing: true}
      ct_first: *fact
      infarct_on_ct: *fact
      earlier_heparin: *fact_or_blank
      earlier_aspirin: *fact_or_blank
      aspirin: {label: aspirin in the trial, categories: ["no", "yes"]}
      heparin: {label: heparin in the trial, categories: [none, low, medium]}
      face_deficit: &deficit {mutable: false, categories: ["no", "yes", unknown]}
      arm_deficit: *deficit
      leg_deficit: *deficit
      speech_deficit: *deficit
      hemianopia_deficit: *deficit
      visuospatial_deficit: *deficit
      brainstem_deficit: *deficit
      other_deficit: *deficit
      poor_outcome: {label: death or dependence at six months, categories: ["no", "yes"]}
hospitals:
  split: {column: hospital, names: [h1, h2]}  # in place of the list, which comes with the table
sweep:
  privacy.trust: [central, secure, local]
  repeats: 3
