"""The thesis's own figures, on the stroke table. Results are only ever shown beside ours."""

ROWS, EPOCHS = 7_777, 1_000
NOISES = [0.5, 0.7, 1, 10, 150]

BLACK_BOX_ACCURACY = 0.8743

# Table 8.1: the surrogate's accuracy, by queries and counterfactuals for each.
EXTRACTION = {
    (20, 100): 0.6305,
    (20, 50): 0.5474,
    (20, 20): 0.5035,
    (40, 100): 0.8930,
    (40, 50): 0.7624,
    (40, 20): 0.6681,
}

# Table 8.2, by noise.
EPSILONS = [476, 143, 56.5, 2.18, 0.1]
GAN_ACCURACIES = [0.941, 0.917, 0.752, 0.537, 0.347]

# Table 8.3: real rows, and then by noise.
ENTROPIES = [4.321, 9.685, 18.561, 23.436, 73.186, 136.517]
MEMBERSHIP_ACCURACIES = [0.8905, 0.817, 0.802, 0.774, 0.421, 0.207]
