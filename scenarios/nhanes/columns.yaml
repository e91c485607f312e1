# Ranges are generous clinical limits, not read from the rows. The rules allow only healthy changes.
target: diabetes
positive: "yes"
columns:
  sex: {categories: [Female, Male], mutable: false}
  age: {range: [20, 80], decimals: 0, unit: years, mutable: false}
  ethnicity:
    categories: [Mexican American, Non-Hispanic Black, Non-Hispanic White, Other, Other Hispanic]
    mutable: false
  bmi: {label: BMI, range: [10, 90], decimals: 1,
        risk: rises, direction: down, max_change: 10, advisable: [20, 90]}
  waist_cm: {label: waist, unit: cm, range: [50, 180], decimals: 1, missing: true,
             risk: rises, direction: down, max_change: 25, advisable: [70, 180]}
  systolic_bp: {label: systolic blood pressure, unit: mmHg, range: [60, 250], decimals: 0, missing: true,
                risk: rises, direction: down, max_change: 30, advisable: [110, 250]}
  hdl: {label: HDL cholesterol, unit: mg/dL, range: [5, 200], decimals: 0, missing: true,
        risk: falls, direction: up, max_change: 20, advisable: [5, 80]}
  # Neither more sleep nor less is sound advice for everyone.
  sleep_hours: {label: sleep, unit: hours, range: [2, 14], decimals: 1, missing: true, mutable: false}
  smoking: {categories: [never, former, current], risk: rises, transitions: {current: [former]}}
  exercise: {categories: ["no", "yes"], risk: falls, direction: up}
  diet: {categories: [poor, fair, good, very good, excellent], risk: falls, direction: up}
  diabetes: {categories: ["no", "yes"]}
