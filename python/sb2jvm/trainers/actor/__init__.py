"""A bare actor from any trainer: a torch function, a Keras model or an ONNX file. The user says what its result is."""
