# Five classes: how patients rate their own diet. The risk is that of a rating below good.
data:
  train: nhanes/train.csv
  test: nhanes/test.csv
  schema:
    target: diet
    wanted: [good, very good, excellent]
    columns:
      diet: {label: self-rated diet, categories: [poor, fair, good, very good, excellent]}
      sex: {categories: [Female, Male], mutable: false}
      age: {range: [20, 80], decimals: 0, unit: years, mutable: false}
      ethnicity:
        categories: [Mexican American, Non-Hispanic Black, Non-Hispanic White, Other, Other Hispanic]
        mutable: false
      bmi: {label: BMI, range: [10, 90], decimals: 1, risk: rises, direction: down, max_change: 10, advisable: [20, 90]}
      smoking: {categories: [never, former, current], transitions: {current: [former]}}
      exercise: {categories: ["no", "yes"], risk: falls, direction: up}
