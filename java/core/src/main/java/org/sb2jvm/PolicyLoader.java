package org.sb2jvm;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import org.sb2jvm.engine.MalformedModelException;
import org.sb2jvm.engine.UnsupportedModelException;
import org.sb2jvm.spi.Backend;

/**
 * Opens an export on an engine, and names the export's source in each refusal. The engine argument
 * is null where the caller named none.
 */
final class PolicyLoader {
  private PolicyLoader() {}

  static Policy load(Path path, Engine engine) {
    try {
      return open(ExportFiles.read(path), engine);
    } catch (IOException | PolicyException | OutOfMemoryError e) {
      throw refusal(path.toString(), e);
    }
  }

  static Policy load(InputStream stream, Engine engine) {
    try {
      return open(ExportFiles.read(stream), engine);
    } catch (IOException | PolicyException | OutOfMemoryError e) {
      throw refusal("the model", e);
    }
  }

  static Policy load(Class<?> owner, String name, Engine engine) {
    try {
      return open(ExportFiles.readResource(owner, name), engine);
    } catch (IOException | PolicyException | OutOfMemoryError e) {
      throw refusal("the resource " + name, e);
    }
  }

  static Policy load(byte[] model, byte[] properties, Engine engine) {
    try {
      return open(new Export(model, properties), engine);
    } catch (IOException | PolicyException | OutOfMemoryError e) {
      throw refusal("the serialized policy", e);
    }
  }

  private static PolicyException refusal(String source, Throwable cause) {
    String start = "Cannot load " + source + ": ";
    if (cause instanceof PolicyException) {
      return ((PolicyException) cause).reworded(start + cause.getMessage());
    }
    String reason = cause.toString();
    if (cause instanceof OutOfMemoryError) {
      reason = "it does not fit in memory. An export is under 2 GB; for a large one, raise -Xmx";
    }
    return new PolicyException(start + reason, cause);
  }

  private static Policy open(Export export, Engine named) {
    if (export.onnx == null) {
      if (named != null && named != Engine.TENSORFLOW) {
        throw new PolicyException(
            "it is a SavedModel, and the "
                + named
                + " engine runs ONNX files. Use"
                + " Engine.TENSORFLOW, or export with --format onnx");
      }
      return openNative(export, named, Engine.TENSORFLOW);
    }
    if (named == Engine.TENSORFLOW) {
      throw new PolicyException(
          "it is an ONNX file, and the TENSORFLOW engine runs SavedModels. Use Engine.JAVA, or"
              + " export with --format savedmodel");
    }
    if (named == Engine.ONNX_RUNTIME) {
      return openNative(export, named, Engine.ONNX_RUNTIME);
    }
    try {
      return openOnFasterEngine(export, named);
    } catch (MalformedModelException e) {
      throw new PolicyException(
          "its graph is invalid (" + e.getMessage() + "); export it again", e);
    } catch (UnsupportedModelException e) {
      return openBeyondJavaEngine(export, named, e);
    }
  }

  /** Plans the network on the Java engine, which tells whether ONNX Runtime would be faster. */
  private static Policy openOnFasterEngine(Export export, Engine named) {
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

  private static Policy openBeyondJavaEngine(
      Export export, Engine named, UnsupportedModelException cause) {
    String reason = "the Java engine cannot run it (" + cause.getMessage() + ")";
    if (named == Engine.JAVA) {
      throw new PolicyException(reason + "; use Engine.ONNX_RUNTIME", cause);
    }
    try {
      return openNative(export, named, Engine.ONNX_RUNTIME);
    } catch (PolicyException second) {
      throw second.reworded(reason + ", and " + second.getMessage());
    }
  }

  private static Policy openNative(Export export, Engine named, Engine engine) {
    return newNativePolicy(export, named, engine, NativeEngines.open(engine, export.model));
  }

  private static Policy newNativePolicy(
      Export export, Engine named, Engine engine, Backend backend) {
    try {
      return new Policy(export, named, engine, backend);
    } catch (RuntimeException | Error e) {
      backend.close();
      throw e;
    }
  }
}
