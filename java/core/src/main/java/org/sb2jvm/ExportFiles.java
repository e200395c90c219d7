package org.sb2jvm;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;

/**
 * Reads an export from a path, a stream or a resource. If the file is not an export, the error says
 * what kind of file it is.
 */
final class ExportFiles {
  static final String EXPORT_FIRST_ADVICE =
      "export it first, with: python -m sb2jvm export CHECKPOINT";

  private static final String SAVED_MODEL_GRAPH_FILE = "saved_model.pb";
  private static final String SAVED_MODEL_PROPERTIES_FILE = "assets.extra/sb2jvm.properties";
  private static final String NO_PROPERTIES_MESSAGE =
      "it is a SavedModel without "
          + SAVED_MODEL_PROPERTIES_FILE
          + "; export the trainer's checkpoint with:"
          + " python -m sb2jvm export CHECKPOINT --format savedmodel";
  private static final int BYTES_TO_DETECT_FILE_TYPE = 32;
  private static final int READ_CHUNK_BYTES = 1 << 16;

  /** An ONNX file starts with this byte, the protobuf tag of its field {@code ir_version}. */
  private static final byte ONNX_FIRST_BYTE = 0x08;

  private ExportFiles() {}

  static ExportContents read(Path path) throws IOException {
    if (Files.isDirectory(path)) {
      return readSavedModel(path);
    }
    if (path.endsWith(SAVED_MODEL_GRAPH_FILE)) {
      return readSavedModel(path.toAbsolutePath().getParent());
    }
    try (InputStream stream = Files.newInputStream(path)) {
      return read(stream);
    } catch (NoSuchFileException e) {
      throw new PolicyException("there is no file at " + path.toAbsolutePath(), e);
    }
  }

  /**
   * Reads an ONNX file from a stream. It checks the first bytes before it reads the rest, since a
   * wrong file may be huge.
   */
  static ExportContents read(InputStream stream) throws IOException {
    byte[] head = appendFromStream(stream, new byte[0], BYTES_TO_DETECT_FILE_TYPE);
    if (head.length == 0 || head[0] != ONNX_FIRST_BYTE) {
      throw new PolicyException(describeWrongFile(new String(head, StandardCharsets.ISO_8859_1)));
    }
    return new ExportContents(appendFromStream(stream, head, Integer.MAX_VALUE), null);
  }

  private static byte[] readAllBytes(InputStream stream) throws IOException {
    return appendFromStream(stream, new byte[0], Integer.MAX_VALUE);
  }

  /**
   * Returns the bytes of {@code start}, followed by the stream's bytes up to its end or to {@code
   * limit} bytes in all.
   */
  private static byte[] appendFromStream(InputStream stream, byte[] start, int limit)
      throws IOException {
    ByteArrayOutputStream whole = new ByteArrayOutputStream();
    whole.write(start);
    byte[] chunk = new byte[Math.min(limit, READ_CHUNK_BYTES)];
    while (whole.size() < limit) {
      int count = stream.read(chunk, 0, Math.min(chunk.length, limit - whole.size()));
      if (count < 0) {
        break;
      }
      whole.write(chunk, 0, count);
    }
    return whole.toByteArray();
  }

  /**
   * Reads an export from the class path. It uses only streams, because they also reach into a jar
   * that lies in another jar.
   */
  static ExportContents readResource(Class<?> owner, String name) throws IOException {
    try (InputStream graph =
        owner.getResourceAsStream(name.concat("/").concat(SAVED_MODEL_GRAPH_FILE))) {
      if (graph != null) {
        try (InputStream properties =
            owner.getResourceAsStream(name + "/" + SAVED_MODEL_PROPERTIES_FILE)) {
          if (properties == null) {
            throw new PolicyException(NO_PROPERTIES_MESSAGE);
          }
          return new ExportContents(readAllBytes(graph), readAllBytes(properties));
        }
      }
    }
    try (InputStream stream = owner.getResourceAsStream(name)) {
      if (stream == null) {
        throw new PolicyException(
            "there is no such resource. A name without a leading / is looked up in the package of "
                + owner.getName());
      }
      return read(stream);
    }
  }

  private static ExportContents readSavedModel(Path folder) throws IOException {
    if (!Files.exists(folder.resolve(SAVED_MODEL_GRAPH_FILE))) {
      throw new PolicyException(
          "it is a folder without "
              + SAVED_MODEL_GRAPH_FILE
              + ". If it is a checkpoint, "
              + EXPORT_FIRST_ADVICE);
    }
    if (!Files.exists(folder.resolve(SAVED_MODEL_PROPERTIES_FILE))) {
      throw new PolicyException(NO_PROPERTIES_MESSAGE);
    }
    return new ExportContents(
        Files.readAllBytes(folder.resolve(SAVED_MODEL_GRAPH_FILE)),
        Files.readAllBytes(folder.resolve(SAVED_MODEL_PROPERTIES_FILE)));
  }

  private static String describeWrongFile(String head) {
    if (head.isEmpty()) {
      return "it is empty; copy or export it again";
    }
    if (head.startsWith("version https://git-lfs")) {
      return "it is a Git LFS pointer; fetch the real file with: git lfs pull";
    }
    if (head.startsWith("PK")) {
      return "it is a zip archive, not an ONNX file. A jar belongs on the class path; if it is a"
          + " checkpoint, "
          + EXPORT_FIRST_ADVICE;
    }
    if (head.charAt(0) == 0x80) {
      return "it is a Python pickle, not an ONNX file. If it is a checkpoint, "
          + EXPORT_FIRST_ADVICE;
    }
    if (head.trim().startsWith("<")) {
      return "it is a web page, not an ONNX file; download the raw file";
    }
    return "it is not an ONNX file. If it is a checkpoint, " + EXPORT_FIRST_ADVICE;
  }
}
