/** This module runs exported policies on TensorFlow. */
module org.sb2jvm.tensorflow {
  requires transitive org.sb2jvm;
  requires tensorflow;

  provides org.sb2jvm.spi.EngineProvider with
      org.sb2jvm.tensorflow.TensorFlowProvider;
}
