# What does each kind of discriminator teach the generator, alone and together?
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
sweep:
  privacy.epsilon: [1, 4]
  synthesizer.discriminators: [both, wide, deep]
  repeats: 3
