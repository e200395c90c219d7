"""This package exports an actor network from any trainer: a torch function, a Keras model or an ONNX file."""
