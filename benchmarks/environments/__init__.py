"""This package times sb2jvm's Java environments against hand-written bridges to Java, and Gymnasium's CartPole."""
