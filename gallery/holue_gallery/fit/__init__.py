"""Sets thresholds and trains the error model, on texts scored by models that never saw them."""
