# A number: systolic blood pressure. The risk is that of 140 mmHg or more.
data:
  train: nhanes/train.csv
  test: nhanes/test.csv
  skip_unknown_outcomes: true  # it was not measured in some
  schema:
    target: systolic_bp
    wanted: [null, 139]
    columns:
      systolic_bp: {label: systolic blood pressure, unit: mmHg, range: [60, 250], decimals: 0}
      sex: {categories: [Female, Male], mutable: false}
      age: {range: [20, 80], decimals: 0, unit: years, mutable: false}
      ethnicity:
        categories: [Mexican American, Non-Hispanic Black, Non-Hispanic White, Other, Other Hispanic]
        mutable: false
      diabetes: {categories: ["no", "yes"], mutable: false}
      bmi: {label: BMI, range: [10, 90], decimals: 1, risk: rises, direction: down, max_change: 10, advisable: [20, 90]}
      smoking: {categories: [never, former, current], risk: rises, transitions: {current: [former]}}
      exercise: {categories: ["no", "yes"], risk: falls, direction: up}
      diet: {categories: [poor, fair, good, very good, excellent], risk: falls, direction: up}
