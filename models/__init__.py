"""The zoo: one runnable file for each model, and the parts that the models are composed of."""
