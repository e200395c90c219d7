package org.sb2jvm;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.zip.CRC32;
import org.sb2jvm.engine.MalformedModelException;
import org.sb2jvm.engine.OnnxFile;

/**
 * Holds the bytes of an export. The constructor refuses one that is truncated, changed, or in a
 * format that this library does not know.
 */
final class ExportContents {
  private static final int NEWEST_FORMAT_VERSION = 2;
  private static final int CHECKSUM_DIGITS = 8;

  /** These are the bytes of the ONNX file, or of {@code saved_model.pb}. */
  final byte[] model;

  /** These are the bytes of a SavedModel's properties file, or null for an ONNX file. */
  final byte[] properties;

  /** This is the parsed ONNX file, or null if the export is a TensorFlow SavedModel. */
  final OnnxFile onnx;

  final MetadataReader keys;

  ExportContents(byte[] model, byte[] properties) throws IOException {
    this.model = model;
    this.properties = properties;
    onnx = properties == null ? parseOnnx(model) : null;
    keys = new MetadataReader(onnx != null ? onnx.metadata() : parseProperties(properties));
    requireMetadataPresent();
    requireKnownFormat();
    requireMatchingChecksum();
  }

  private static OnnxFile parseOnnx(byte[] bytes) {
    try {
      return OnnxFile.parse(bytes);
    } catch (MalformedModelException e) {
      throw truncatedFileError(e.getMessage(), e);
    }
  }

  private static Map<String, String> parseProperties(byte[] bytes) throws IOException {
    Properties parsed = new Properties();
    try {
      parsed.load(new ByteArrayInputStream(bytes));
    } catch (IllegalArgumentException e) {
      throw truncatedFileError(e.getMessage(), e);
    }
    Map<String, String> values = new HashMap<>();
    for (String key : parsed.stringPropertyNames()) {
      values.put(key, parsed.getProperty(key));
    }
    return values;
  }

  private static PolicyException truncatedFileError(String detail, Throwable cause) {
    return new PolicyException(
        "it is truncated or damaged (" + detail + "); copy or export it again", cause);
  }

  private void requireMetadataPresent() {
    if (onnx != null && !keys.hasKey("format")) {
      throw new PolicyException(
          "it is an ONNX file without sb2jvm's metadata. If a trainer such as Unity ML-Agents wrote"
              + " it, "
              + ExportFiles.EXPORT_FIRST_ADVICE);
    }
    if (!keys.hasKey("checksum") || keys.readText("checksum").length() < CHECKSUM_DIGITS) {
      throw truncatedFileError("it ends before its checksum", null);
    }
  }

  private void requireKnownFormat() {
    int format = keys.readNonNegativeInt("format");
    if (format < 1) {
      throw keys.invalidValueError("format", "1 to " + NEWEST_FORMAT_VERSION);
    }
    if (format > NEWEST_FORMAT_VERSION) {
      throw new PolicyException(
          String.format(
              "it has the newer format version %s, and this library reads up to %s; upgrade"
                  + " sb2jvm-core",
              format, NEWEST_FORMAT_VERSION));
    }
  }

  private void requireMatchingChecksum() {
    CRC32 crc = new CRC32();
    byte[] last = model;
    if (properties != null) {
      crc.update(model);
      // Git on Windows gives the properties file CRLF line ends, which must not change the
      // checksum. Its values hold no raw line break.
      last = new String(properties, ISO_8859_1).replace("\r\n", "\n").getBytes(ISO_8859_1);
    }
    int covered = last.length - CHECKSUM_DIGITS;
    crc.update(last, 0, covered);
    // Setting a 33rd bit and dropping its digit pads the hexadecimal text with leading zeros.
    String actual = Long.toHexString(crc.getValue() | 1L << Integer.SIZE).substring(1);
    if (!actual.equals(new String(last, covered, CHECKSUM_DIGITS, ISO_8859_1))) {
      throw new PolicyException(
          String.format(
              "its checksum is %s, expected %s: it was truncated or changed after export. Copy it"
                  + " again as binary (with no resource filtering), or export it again",
              actual, keys.readText("checksum")));
    }
  }
}
