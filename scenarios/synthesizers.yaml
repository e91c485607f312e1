# How do the plain private GANs compare with dp-ctgan, pooled and federated?
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
sweep:
  synthesizer.kind: [dp-ctgan, dp-cgan, dp-gan, dp-wgan]
  privacy.trust: [secure, central]
  repeats: 3
