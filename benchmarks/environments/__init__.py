"""Times the Java environments beside hand-written bridges, and beside Gymnasium's own CartPole."""
