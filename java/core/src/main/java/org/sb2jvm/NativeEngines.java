package org.sb2jvm;

import java.util.ServiceConfigurationError;
import java.util.ServiceLoader;
import org.sb2jvm.spi.Backend;
import org.sb2jvm.spi.EngineProvider;

/** Finds and starts the engines that have a native library. */
final class NativeEngines {
  private NativeEngines() {}

  /**
   * Opens a model on a native engine. Returns null if the engine is not on the class path, fails to
   * start, or refuses the model.
   */
  static Backend openIfPossible(Engine engine, byte[] model) {
    try {
      return open(engine, model);
    } catch (RuntimeException | ServiceConfigurationError e) {
      // The caller falls back to the Java engine. A user who asks for the native engine by name
      // sees the error.
      return null;
    }
  }

  static Backend open(Engine engine, byte[] model) {
    boolean isTensorFlow = engine == Engine.TENSORFLOW;
    try {
      for (EngineProvider provider :
          ServiceLoader.load(EngineProvider.class, EngineProvider.class.getClassLoader())) {
        if (provider.engine() == engine) {
          return provider.open(model);
        }
      }
    } catch (LinkageError e) {
      // A native library's first failure to load is an UnsatisfiedLinkError, and each later one a
      // NoClassDefFoundError.
      String advice =
          isTensorFlow
              ? "Add org.tensorflow:tensorflow-core-native with this platform's classifier, or"
                  + " export with --format onnx and use"
              : "Check that com.microsoft.onnxruntime:onnxruntime supports this platform, or use";
      throw new PolicyException(
          String.format(
              "the native library of %s failed to load (%s). %s Engine.JAVA, which needs none",
              engine, e, advice),
          e);
    }
    throw new MissingEngineException(
        String.format(
            "the %s engine is not on the class path; add org.sb2jvm:sb2jvm-%s",
            engine, isTensorFlow ? "tensorflow" : "onnxruntime"),
        null);
  }
}
