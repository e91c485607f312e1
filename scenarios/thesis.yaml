# Do the results of Nelson's thesis hold? Nothing that this writes is private.
# Supply Kaggle's stroke table (https://www.kaggle.com/datasets/fedesoriano/stroke-prediction-dataset) as it
# comes, with --set data.train=healthcare-dataset-stroke-data.csv. Without it, the bundled nhanes table stands in.
# For a trial of a few seconds, add --set quick=true.
paper: thesis
data:
  schema:
    target: stroke
    positive: 1
    columns:
      gender: {categories: [Female, Male, Other], mutable: false}
      age: {range: [0, 120], decimals: 0, mutable: false}
      hypertension: {categories: [0, 1]}
      heart_disease: {categories: [0, 1]}
      ever_married: {categories: ["No", "Yes"], mutable: false}
      work_type: {categories: [Private, Self-employed, Govt_job, Never_worked, children]}
      Residence_type: {categories: [Urban, Rural]}
      avg_glucose_level: {range: [30, 350], decimals: 2}
      bmi: {range: [10, 100], decimals: 1, missing: true}
      smoking_status: {categories: [never smoked, formerly smoked, smokes, Unknown]}
      stroke: {categories: [0, 1]}
