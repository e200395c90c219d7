package org.sb2jvm;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import org.sb2jvm.engine.MalformedModelException;
import org.sb2jvm.engine.UnsupportedModelException;
import org.sb2jvm.spi.Backend;

/** Picks an engine for an export, and names the source in each refusal. A null engine is any. */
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

  private static Policy open(Export export, Engine engine) {
    if (export.onnx == null) {
      if (engine != null && engine != Engine.TENSORFLOW) {
        throw new PolicyException(
            "it is a SavedModel, and the "
                + engine
                + " engine runs ONNX files. Use"
                + " Engine.TENSORFLOW, or export with --format onnx");
      }
      return openNative(export, Engine.TENSORFLOW);
    }
    if (engine == Engine.TENSORFLOW) {
      throw new PolicyException(
          "it is an ONNX file, and the TENSORFLOW engine runs SavedModels. Use Engine.JAVA, or"
              + " export with --format savedmodel");
    }
    return engine == Engine.ONNX_RUNTIME ? openNative(export, engine) : openJava(export, engine);
  }

  private static Policy openJava(Export export, Engine requested) {
    try {
      return new Policy(export, Engine.JAVA, new JavaBackend(export.onnx));
    } catch (MalformedModelException e) {
      throw new PolicyException(
          "its graph is invalid (" + e.getMessage() + "); export it again", e);
    } catch (UnsupportedModelException e) {
      String reason = "the Java engine cannot run it (" + e.getMessage() + ")";
      if (requested == Engine.JAVA) {
        throw new PolicyException(reason + "; use Engine.ONNX_RUNTIME", e);
      }
      try {
        return openNative(export, Engine.ONNX_RUNTIME);
      } catch (PolicyException second) {
        throw second.reworded(reason + ", and " + second.getMessage());
      }
    }
  }

  private static Policy openNative(Export export, Engine engine) {
    Backend backend = NativeEngines.open(engine, export.model);
    try {
      return new Policy(export, engine, backend);
    } catch (RuntimeException | Error e) {
      backend.close();
      throw e;
    }
  }
}
