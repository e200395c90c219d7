package org.sb2jvm;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Pattern;
import java.util.zip.CRC32;

/**
 * Makes a changed copy of a test policy's export. Its bytes are held as Latin-1 text, to be easy to
 * edit.
 */
final class EditedExport {
  private static final String PROPERTIES = "assets.extra/sb2jvm.properties";

  private final Engine engine;
  private String model;

  /** This is the text of a SavedModel's properties file. It is empty for an ONNX file. */
  private String properties = "";

  EditedExport(Fixture fixture, Engine engine) throws IOException {
    this.engine = engine;
    Path export = fixture.exportPath(engine);
    if (engine == Engine.TENSORFLOW) {
      model = Files.readString(export.resolve("saved_model.pb"), ISO_8859_1);
      properties = Files.readString(export.resolve(PROPERTIES), ISO_8859_1);
    } else {
      model = Files.readString(export, ISO_8859_1);
    }
  }

  /**
   * Sets a metadata key by appending it to the export. In both ONNX and SavedModel exports, a key's
   * last value counts.
   */
  EditedExport setMetadata(String key, String value) {
    if (engine == Engine.TENSORFLOW) {
      properties += "\nsb2jvm." + key + "=" + value;
    } else {
      model += protobufField(14, protobufField(1, "sb2jvm." + key) + protobufField(2, value));
    }
    return this;
  }

  private static String protobufField(int number, String content) {
    StringBuilder field = new StringBuilder().append((char) (number << 3 | 2));
    int length = content.length();
    for (; length >= 0x80; length >>= 7) {
      field.append((char) (length & 0x7f | 0x80));
    }
    return field.append((char) length).append(content).toString();
  }

  /**
   * Replaces the graph's first Tanh with another operator, whose name must also have four letters.
   */
  EditedExport replaceTanh(String operator) {
    int field = engine == Engine.TENSORFLOW ? 2 : 4;
    model =
        model.replaceFirst(
            Pattern.quote(protobufField(field, "Tanh")), protobufField(field, operator));
    return this;
  }

  EditedExport flipBit(int index) {
    char flipped = (char) (model.charAt(index) ^ 1);
    model = model.substring(0, index) + flipped + model.substring(index + 1);
    return this;
  }

  EditedExport truncate(int length) {
    model = model.substring(0, length);
    return this;
  }

  int modelSize() {
    return model.length();
  }

  /** Ends the export with a checksum that covers the edits, as an exporter would. */
  EditedExport withValidChecksum() {
    String placeholder = "????????";
    setMetadata("checksum", placeholder);
    byte[] bytes = (model + properties).getBytes(ISO_8859_1);
    CRC32 crc = new CRC32();
    crc.update(bytes, 0, bytes.length - placeholder.length());
    String digits = String.format("%08x", crc.getValue());
    properties = properties.replace(placeholder, digits);
    model = model.replace(placeholder, digits);
    return this;
  }

  Path write(Path folder) throws IOException {
    if (engine != Engine.TENSORFLOW) {
      return Files.writeString(folder.resolve("edited.onnx"), model, ISO_8859_1);
    }
    Files.createDirectories(folder.resolve(PROPERTIES).getParent());
    Files.writeString(folder.resolve("saved_model.pb"), model, ISO_8859_1);
    Files.writeString(folder.resolve(PROPERTIES), properties, ISO_8859_1);
    return folder;
  }

  Policy load(Path folder) throws IOException {
    return Policy.load(write(folder), engine);
  }
}
