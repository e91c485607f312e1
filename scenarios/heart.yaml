# What does each of four real hospitals gain by joining?
data:
  needs: >-
    the UCI Heart Disease table (Janosi, Steinbrunn, Pfisterer and Detrano; CC BY 4.0) from
    https://archive.ics.uci.edu/dataset/45/heart+disease, as one file with the schema's columns and `site`.
    `disease` is 1 where the original's `num` is above 0. Leave a 0 in `chol` or `trestbps` blank
  schema:
    target: disease
    positive: 1
    columns:
      age: {range: [20, 90], decimals: 0, unit: years, mutable: false}
      sex: {categories: [0, 1], mutable: false}
      cp: {label: chest pain type, categories: [1, 2, 3, 4], mutable: false}
      trestbps: {label: resting blood pressure, unit: mmHg, range: [70, 220], decimals: 0, missing: true,
                 direction: down, advisable: [110, 220]}
      chol: {label: cholesterol, unit: mg/dL, range: [80, 650], decimals: 0, missing: true,
             direction: down, advisable: [150, 650]}
      fbs: {label: high fasting blood sugar, categories: [0, 1], missing: true, direction: down}
      restecg: {label: resting ECG, categories: [0, 1, 2], missing: true, mutable: false}
      thalach: {label: peak heart rate, unit: bpm, range: [50, 220], decimals: 0, missing: true, direction: up}
      exang: {label: angina on exercise, categories: [0, 1], missing: true, direction: down}
      oldpeak: {label: ST depression, range: [-3, 7], decimals: 1, missing: true, direction: down, advisable: [0, 7]}
      disease: {label: heart disease, categories: [0, 1]}
hospitals:
  split: {column: site, names: [Budapest, Cleveland, Long Beach, Zurich-Basel]}
sweep:
  privacy.epsilon: [1, 4]
  privacy.trust: [secure, central, alone, none]
  repeats: 5
