package org.sb2jvm;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import org.sb2jvm.engine.MalformedModelException;
import org.sb2jvm.engine.UnsupportedModelException;
import org.sb2jvm.spi.Backend;

/**
 * Opens an export on an engine, and names the export's file or resource in each error. The engine
 * argument is null if the caller leaves the choice to the library.
 */
final class PolicyLoader {
  private PolicyLoader() {}

  static Policy load(Path path, Engine engine) {
    try {
      return openOnEngine(ExportFiles.read(path), engine);
    } catch (IOException | PolicyException | OutOfMemoryError e) {
      throw loadError(path.toString(), e);
    }
  }

  static Policy load(InputStream stream, Engine engine) {
    try {
      return openOnEngine(ExportFiles.read(stream), engine);
    } catch (IOException | PolicyException | OutOfMemoryError e) {
      throw loadError("the model", e);
    }
  }

  static Policy load(Class<?> owner, String name, Engine engine) {
    try {
      return openOnEngine(ExportFiles.readResource(owner, name), engine);
    } catch (IOException | PolicyException | OutOfMemoryError e) {
      throw loadError("the resource " + name, e);
    }
  }

  static Policy load(byte[] model, byte[] properties, Engine engine) {
    try {
      return openOnEngine(new ExportContents(model, properties), engine);
    } catch (IOException | PolicyException | OutOfMemoryError e) {
      throw loadError("the serialized policy", e);
    }
  }

  private static PolicyException loadError(String source, Throwable cause) {
    String start = "Cannot load " + source + ": ";
    if (cause instanceof PolicyException) {
      return ((PolicyException) cause).withMessage(start + cause.getMessage());
    }
    String reason = cause.toString();
    if (cause instanceof OutOfMemoryError) {
      reason = "it does not fit in memory. An export is under 2 GB; for a large one, raise -Xmx";
    }
    return new PolicyException(start + reason, cause);
  }

  private static Policy openOnEngine(ExportContents export, Engine named) {
    if (export.onnx == null) {
      if (named != null && named != Engine.TENSORFLOW) {
        throw new PolicyException(
            "it is a SavedModel, and the "
                + named
                + " engine runs ONNX files. Use"
                + " Engine.TENSORFLOW, or export with --format onnx");
      }
      return openOnNativeEngine(export, named, Engine.TENSORFLOW);
    }
    if (named == Engine.TENSORFLOW) {
      throw new PolicyException(
          "it is an ONNX file, and the TENSORFLOW engine runs SavedModels. Use Engine.JAVA, or"
              + " export with --format savedmodel");
    }
    if (named == Engine.ONNX_RUNTIME) {
      return openOnNativeEngine(export, named, Engine.ONNX_RUNTIME);
    }
    try {
      return openOnJavaOrFasterOnnxRuntime(export, named);
    } catch (MalformedModelException e) {
      throw new PolicyException(
          "its graph is invalid (" + e.getMessage() + "); export it again", e);
    } catch (UnsupportedModelException e) {
      return fallBackToOnnxRuntime(export, named, e);
    }
  }

  /**
   * Loads the policy on the Java engine, and then switches to ONNX Runtime if the caller named no
   * engine, and ONNX Runtime is available and faster even for single calls.
   */
  private static Policy openOnJavaOrFasterOnnxRuntime(ExportContents export, Engine named) {
    Policy onJava = new Policy(export, named, Engine.JAVA, new JavaBackend(export.onnx));
    if (!onJava.isFasterOnOnnxRuntime()) {
      return onJava;
    }
    Backend backend = NativeEngines.openIfPossible(Engine.ONNX_RUNTIME, export.model);
    if (backend == null) {
      return onJava;
    }
    onJava.close();
    return newNativePolicy(export, named, Engine.ONNX_RUNTIME, backend);
  }

  private static Policy fallBackToOnnxRuntime(
      ExportContents export, Engine named, UnsupportedModelException cause) {
    String reason = "the Java engine cannot run it (" + cause.getMessage() + ")";
    if (named == Engine.JAVA) {
      throw new PolicyException(reason + "; use Engine.ONNX_RUNTIME", cause);
    }
    try {
      return openOnNativeEngine(export, named, Engine.ONNX_RUNTIME);
    } catch (PolicyException second) {
      throw second.withMessage(reason + ", and " + second.getMessage());
    }
  }

  private static Policy openOnNativeEngine(ExportContents export, Engine named, Engine engine) {
    return newNativePolicy(export, named, engine, NativeEngines.open(engine, export.model));
  }

  private static Policy newNativePolicy(
      ExportContents export, Engine named, Engine engine, Backend backend) {
    try {
      return new Policy(export, named, engine, backend);
    } catch (RuntimeException | Error e) {
      backend.close();
      throw e;
    }
  }
}
