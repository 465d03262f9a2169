"""What users do with any model: fit, check, compare, decide, audit, calibrate and save."""
