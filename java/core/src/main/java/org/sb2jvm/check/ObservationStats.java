package org.sb2jvm.check;

import java.util.ArrayList;
import java.util.List;
import org.sb2jvm.Field;
import org.sb2jvm.Space;

/**
 * Accumulates the statistics of every entry of the observations that a check is given. It is not
 * safe for several threads.
 */
public final class ObservationStats {
  /** Each line of the metadata table {@code check.training} has this many numbers. */
  public static final int TRAINING_STATS_COLUMN_COUNT = 3;

  /** Each line of the metadata table {@code check.recorded} has this many numbers. */
  public static final int RECORDED_STATS_COLUMN_COUNT = 8;

  private final List<EntryStats> entries = new ArrayList<>();

  /**
   * Creates empty statistics, to be compared with an export's tables of training and recorded
   * statistics. docs/format.md defines those tables. Either may have no lines.
   */
  public ObservationStats(Space space, float[][] training, float[][] recorded) {
    ExpectedEntryStats[] references =
        ExpectedEntryStats.fromStoredTables(space.size(), training, recorded);
    for (Field field : space.fields()) {
      if (EntryStats.isImage(field)) {
        entries.add(new EntryStats(field, 0, field.size(), ExpectedEntryStats.NO_STATS));
        continue;
      }
      for (int entry = 0; entry < field.size(); entry++) {
        entries.add(new EntryStats(field, entry, 1, references[field.offset() + entry]));
      }
    }
  }

  /** Adds an observation to the statistics. The caller must have checked its length. */
  public void add(double[] observation) {
    for (int i = 0; i < entries.size(); i++) {
      entries.get(i).addObservation(observation);
    }
  }

  /**
   * Returns at most one finding for each observation entry that looks wrong, the strongest first.
   */
  public List<Finding> findings() {
    return new ObservationDiagnosis(entries).findings();
  }
}
