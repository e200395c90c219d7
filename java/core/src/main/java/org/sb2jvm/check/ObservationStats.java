package org.sb2jvm.check;

import java.util.ArrayList;
import java.util.List;
import org.sb2jvm.Field;
import org.sb2jvm.Space;

/** The running totals of every entry of an observation. It is not safe for several threads. */
public final class ObservationStats {
  /** The numbers in a line of the table {@code check.training}. */
  public static final int TRAINING_COLUMNS = 3;

  /** The numbers in a line of the table {@code check.recorded}. */
  public static final int RECORDED_COLUMNS = 8;

  private final List<EntryStats> entries = new ArrayList<>();

  /** Takes an export's two tables, which docs/format.md defines. Either may have no lines. */
  public ObservationStats(Space space, float[][] training, float[][] recorded) {
    Reference[] references = Reference.forEachEntry(space.size(), training, recorded);
    for (Field field : space.fields()) {
      if (EntryStats.isImage(field)) {
        entries.add(new EntryStats(field, 0, field.size(), Reference.NONE));
        continue;
      }
      for (int entry = 0; entry < field.size(); entry++) {
        entries.add(new EntryStats(field, entry, 1, references[field.offset() + entry]));
      }
    }
  }

  /** Adds an observation of the right length. */
  public void add(double[] observation) {
    for (int i = 0; i < entries.size(); i++) {
      entries.get(i).add(observation);
    }
  }

  /** Returns at most one finding for each entry, the strongest first. */
  public List<Finding> findings() {
    return new Diagnosis(entries).findings();
  }
}
