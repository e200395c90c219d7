package org.sb2jvm;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Where a policy came from. It is immutable. */
public final class Provenance {
  private final String trainer;
  private final String algorithm;
  private final String checkpoint;
  private final String exporter;
  private final String checksum;
  private final List<String> notes = new ArrayList<>();

  Provenance(Keys keys) {
    trainer = keys.text("trainer");
    algorithm = keys.text("algorithm");
    checkpoint = keys.text("checkpoint");
    exporter = keys.text("exporter");
    checksum = keys.text("checksum");
    Keys note = keys.section("note");
    for (int i = 0; note.has(Integer.toString(i)); i++) {
      notes.add(note.text(Integer.toString(i)));
    }
  }

  /** Returns the framework that saved the checkpoint. */
  public String trainer() {
    return trainer;
  }

  /** Returns the training algorithm. */
  public String algorithm() {
    return algorithm;
  }

  /** Returns the checkpoint's file name. */
  public String checkpoint() {
    return checkpoint;
  }

  /** Returns the version of sb2jvm that wrote the export. */
  public String exporter() {
    return exporter;
  }

  /** Returns the export's CRC-32 as eight hex digits, which tells models apart in logs. */
  public String checksum() {
    return checksum;
  }

  /**
   * Returns the export summary's remarks: other files that were read, wrappers and trainer quirks.
   */
  public List<String> notes() {
    return Collections.unmodifiableList(notes);
  }

  @Override
  public String toString() {
    return trainer + " " + algorithm + " from " + checkpoint + " (" + checksum + ")";
  }
}
