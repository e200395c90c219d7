/** This module runs exported reinforcement-learning policies in plain Java. */
module org.sb2jvm {
  // The Java engine asks the JVM which instructions it compiles to, before it picks its inner
  // loops.
  requires jdk.management;

  exports org.sb2jvm;
  exports org.sb2jvm.env;
  exports org.sb2jvm.spi;

  uses org.sb2jvm.spi.EngineProvider;
}
