"""The environments that compile with the learner."""
