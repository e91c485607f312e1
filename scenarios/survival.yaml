# The time to an event: death within 180 days of a stroke.
data:
  needs: >-
    the International Stroke Trial (Sandercock, Niewada and Członkowska 2011; ODC-By), as IST_corrected.csv from
    https://doi.org/10.7488/ds/104. Rename its columns and spell out its codes as the comments in
    this scenario say
  skip_unknown_outcomes: true
  schema:
    target: died
    time: days
    horizon: 180
    columns:
      died: {label: death, categories: ["no", "yes"]}  # ID: 0, 1
      days: {range: [0, 1500], decimals: 0, unit: days, outside: clip}  # TD
      age: {range: [16, 100], decimals: 0, unit: years, mutable: false}  # AGE
      sex: {categories: [female, male], mutable: false}  # SEX: F, M
      consciousness: {categories: [alert, drowsy, unconscious], mutable: false}  # RCONSC: F, D, U
      stroke_type: {label: type of stroke, categories: [TACS, PACS, POCS, LACS, OTH], mutable: false}  # STYPE
      # RATRIAL, RDEF1 and RDEF3. Each has N and Y, and C is `unknown`.
      atrial_fibrillation: {label: atrial fibrillation, categories: ["no", "yes"], missing: true, mutable: false}
      face_deficit: {label: weak face, categories: ["no", "yes", unknown], mutable: false}
      leg_deficit: {label: weak leg, categories: ["no", "yes", unknown], mutable: false}
      # RSBP. Lowering it in an acute stroke is no safe advice.
      systolic_bp: {label: systolic blood pressure, unit: mmHg, range: [60, 300], decimals: 0, mutable: false}
      # The trial's two treatments were given at random, and an explanation may propose aspirin.
      aspirin: {categories: ["no", "yes"], direction: up}  # RXASP: N, Y
      heparin: {categories: [none, low, medium], mutable: false}  # RXHEP: N, L, and M or H
