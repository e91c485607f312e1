# No target: the classifier's part of the budget goes to the synthetic rows too.
data:
  train: nhanes/train.csv
  test: nhanes/test.csv
  subgroups: [sex, ethnicity]
  schema:
    columns:
      sex: {categories: [Female, Male]}
      age: {range: [20, 80], decimals: 0, unit: years}
      ethnicity: {categories: [Mexican American, Non-Hispanic Black, Non-Hispanic White, Other, Other Hispanic]}
      bmi: {label: BMI, range: [10, 90], decimals: 1}
      waist_cm: {label: waist, unit: cm, range: [50, 180], decimals: 1, missing: true}
      systolic_bp: {label: systolic blood pressure, unit: mmHg, range: [60, 250], decimals: 0, missing: true}
      hdl: {label: HDL cholesterol, unit: mg/dL, range: [5, 200], decimals: 0, missing: true}
      sleep_hours: {label: sleep, unit: hours, range: [2, 14], decimals: 1, missing: true}
      smoking: {categories: [never, former, current]}
      exercise: {categories: ["no", "yes"]}
      diet: {categories: [poor, fair, good, very good, excellent]}
      diabetes: {categories: ["no", "yes"]}
