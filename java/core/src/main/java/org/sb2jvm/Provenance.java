package org.sb2jvm;

import java.util.List;
import java.util.OptionalDouble;

/** Describes where a policy came from: its trainer, algorithm and checkpoint. It is immutable. */
public final class Provenance {
  private final String trainer;
  private final String algorithm;
  private final String checkpoint;
  private final String exporter;
  private final String checksum;
  private final List<String> notes;
  private final List<String> heldTo;
  private final OptionalDouble trainingReturn;

  Provenance(MetadataReader keys) {
    trainer = keys.readText("trainer");
    algorithm = keys.readText("algorithm");
    checkpoint = keys.readText("checkpoint");
    exporter = keys.readText("exporter");
    checksum = keys.readText("checksum");
    notes = keys.readNumberedTexts("note");
    heldTo = keys.readNumberedTexts("held_to");
    trainingReturn =
        keys.hasKey("training_return")
            ? OptionalDouble.of(keys.readDouble("training_return"))
            : OptionalDouble.empty();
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
   * Returns the remarks that the exporter printed in its summary: other files that it read,
   * wrappers and trainer quirks.
   */
  public List<String> notes() {
    return notes;
  }

  /** Returns a phrase for each check that the export passed when it was written. */
  public List<String> heldTo() {
    return heldTo;
  }

  /**
   * Returns the mean return of the last episodes of training, if the checkpoint held it. Training
   * explores, so deterministic actions may earn more or less.
   */
  public OptionalDouble trainingReturn() {
    return trainingReturn;
  }

  @Override
  public String toString() {
    return trainer + " " + algorithm + " from " + checkpoint + " (" + checksum + ")";
  }
}
