# Do the results of Dissanayake and Dutta's poster hold? Nothing that this writes is private.
# Supply UCI Adult (Becker and Kohavi; CC BY 4.0; https://archive.ics.uci.edu/dataset/2/adult) as a CSV whose
# first line names the columns below, with --set data.train=FILE. Without it, the bundled nhanes table stands in.
# For a trial of a few seconds, add --set quick=true.
paper: poster
data:
  schema:
    target: income
    positive: ">50K"
    wanted: ">50K"
    columns:
      age: {range: [0, 120], decimals: 0}
      workclass: {missing: true, categories: [Federal-gov, Local-gov, Never-worked, Private, Self-emp-inc,
        Self-emp-not-inc, State-gov, Without-pay]}
      education: {categories: [10th, 11th, 12th, 1st-4th, 5th-6th, 7th-8th, 9th, Assoc-acdm, Assoc-voc,
        Bachelors, Doctorate, HS-grad, Masters, Preschool, Prof-school, Some-college]}
      marital_status: {categories: [Divorced, Married-AF-spouse, Married-civ-spouse, Married-spouse-absent,
        Never-married, Separated, Widowed]}
      occupation: {missing: true, categories: [Adm-clerical, Armed-Forces, Craft-repair, Exec-managerial,
        Farming-fishing, Handlers-cleaners, Machine-op-inspct, Other-service, Priv-house-serv, Prof-specialty,
        Protective-serv, Sales, Tech-support, Transport-moving]}
      relationship: {categories: [Husband, Not-in-family, Other-relative, Own-child, Unmarried, Wife]}
      race: {categories: [Amer-Indian-Eskimo, Asian-Pac-Islander, Black, Other, White]}
      sex: {categories: [Female, Male]}
      capital_gain: {range: [0, 100000], decimals: 0}
      capital_loss: {range: [0, 10000], decimals: 0}
      hours_per_week: {range: [0, 168], decimals: 0}
      native_country: {missing: true, categories: [Cambodia, Canada, China, Columbia, Cuba,
        Dominican-Republic, Ecuador, El-Salvador, England, France, Germany, Greece, Guatemala, Haiti,
        Holand-Netherlands, Honduras, Hong, Hungary, India, Iran, Ireland, Italy, Jamaica, Japan, Laos,
        Mexico, Nicaragua, Outlying-US(Guam-USVI-etc), Peru, Philippines, Poland, Portugal, Puerto-Rico,
        Scotland, South, Taiwan, Thailand, Trinadad&Tobago, United-States, Vietnam, Yugoslavia]}
      income: {categories: ["<=50K", ">50K"]}
