package org.sb2jvm;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.zip.CRC32;

/**
 * All that a runner carries from one call to the next.
 *
 * <p>The episode's part belongs to the thread between {@link #enter} and {@link #leave}. Without
 * state there is no such part, and those methods write nothing. The random position is guarded by
 * this object's monitor, since threads may sample from one stateless runner.
 */
final class Memory {
  private static final int SAVED_FORMAT = 1;
  private static final int CHECKSUM_SIZE = 8;

  /** The format, the model's checksum, the position, the reward, two flags and a CRC-32. */
  private static final int SAVED_OVERHEAD = 4 + CHECKSUM_SIZE + 8 + 4 + 2 + 4;

  long randomPosition;

  private final Metadata metadata;
  private final AtomicInteger busy = new AtomicInteger();
  private final float[] state;
  private float reward;
  private boolean rewardDue;
  private boolean episodeBegun;

  Memory(Metadata metadata, long seed) {
    this.metadata = metadata;
    state = new float[metadata.width(Metadata.STATE)];
    randomPosition = Noise.start(seed);
  }

  void enter() {
    if (metadata.stateful && !busy.compareAndSet(0, 1)) {
      throw new IllegalStateException(
          "Two calls overlapped on a runner that holds one agent's state. Give each agent its own"
              + " runner, from policy.newRunner()");
    }
  }

  void leave() {
    if (metadata.stateful) {
      busy.lazySet(0);
    }
  }

  void copyTo(Lane lane) {
    if (rewardDue) {
      throw new IllegalStateException(
          "This policy reads the last step's reward. Call reward(r) before each action, or reset()"
              + " for a new episode");
    }
    if (metadata.stateful) {
      System.arraycopy(state, 0, lane.state, 0, state.length);
      Arrays.fill(lane.reward, reward);
    }
  }

  void advance(Lane lane) {
    if (metadata.stateful) {
      System.arraycopy(lane.nextState, 0, state, 0, state.length);
      episodeBegun = true;
      rewardDue = metadata.readsReward;
    }
  }

  void reward(double value) {
    if (!metadata.readsReward) {
      return;
    }
    if (!Float.isFinite((float) value)) {
      throw new IllegalArgumentException(
          "The reward is " + value + ", expected a finite number within the range of a float");
    }
    // Trainers feed 0 at an episode's first step, whatever the episode before it ended with.
    reward = episodeBegun ? (float) value : 0;
    rewardDue = false;
  }

  void reset() {
    if (metadata.stateful) {
      Arrays.fill(state, 0);
      reward = 0;
      rewardDue = false;
      episodeBegun = false;
    }
  }

  synchronized byte[] save() {
    ByteBuffer saved = ByteBuffer.allocate(SAVED_OVERHEAD + state.length * Float.BYTES);
    saved.putInt(SAVED_FORMAT);
    saved.put(metadata.provenance.checksum().getBytes(StandardCharsets.US_ASCII));
    saved.putLong(randomPosition).putFloat(reward);
    saved.put((byte) (rewardDue ? 1 : 0)).put((byte) (episodeBegun ? 1 : 0));
    for (float value : state) {
      saved.putFloat(value);
    }
    return saved.putInt(crc(saved.array())).array();
  }

  synchronized void restore(byte[] bytes) {
    ByteBuffer saved = ByteBuffer.wrap(bytes);
    if (bytes.length < SAVED_OVERHEAD
        || saved.getInt() != SAVED_FORMAT
        || saved.getInt(bytes.length - Integer.BYTES) != crc(bytes)) {
      throw new IllegalArgumentException("The bytes are damaged, or did not come from saveState()");
    }
    byte[] checksum = new byte[CHECKSUM_SIZE];
    saved.get(checksum);
    String model = new String(checksum, StandardCharsets.US_ASCII);
    if (!model.equals(metadata.provenance.checksum())
        || bytes.length != SAVED_OVERHEAD + state.length * Float.BYTES) {
      throw new IllegalArgumentException(
          String.format(
              "The state was saved by another model (%s) than %s. Start a new episode instead",
              model, metadata.provenance));
    }
    randomPosition = saved.getLong();
    reward = saved.getFloat();
    rewardDue = saved.get() != 0;
    episodeBegun = saved.get() != 0;
    saved.asFloatBuffer().get(state);
  }

  /** Returns the CRC-32 of all but the last four bytes, where it is kept. */
  private static int crc(byte[] saved) {
    CRC32 crc = new CRC32();
    crc.update(saved, 0, saved.length - Integer.BYTES);
    return (int) crc.getValue();
  }
}
