package org.sb2jvm;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.CRC32;

/**
 * Holds what an agent carries from one call to the next: the network's recurrent state, the last
 * reward and the position in the random stream.
 *
 * <p>The state and the reward belong to one thread between {@link #lock} and {@link #unlock}. Those
 * methods write nothing for a policy without state. The random position is atomic, since threads
 * may sample from one stateless runner, and none of them should wait.
 */
final class AgentState {
  private static final int SNAPSHOT_FORMAT_VERSION = 1;
  private static final int MODEL_CHECKSUM_BYTES = 8;

  /**
   * A snapshot of an agent has this many bytes besides the state: its format, the model's checksum,
   * the random position, the reward, two flags and a CRC-32.
   */
  private static final int SNAPSHOT_OVERHEAD_BYTES = 4 + MODEL_CHECKSUM_BYTES + 8 + 4 + 2 + 4;

  /**
   * This is the graph's {@code state} input, such as an LSTM's memory. Other classes only read it,
   * between {@link #lock} and {@link #unlock}.
   */
  float[] state;

  private final Metadata metadata;
  private final AtomicInteger busy = new AtomicInteger();
  private final AtomicLong randomPosition;
  private boolean ordinaryState = true;
  private float reward;
  private boolean rewardDue;
  private boolean episodeBegun;

  AgentState(Metadata metadata, long seed) {
    this.metadata = metadata;
    state = new float[metadata.tensorWidth(Metadata.STATE_INPUT)];
    randomPosition = new AtomicLong(NoiseGenerator.startPositionForSeed(seed));
  }

  void lock() {
    if (metadata.stateful && !busy.compareAndSet(0, 1)) {
      throw new IllegalStateException(
          "Two calls overlapped on a runner that holds one agent's state. Give each agent its own"
              + " runner, from policy.newRunner()");
    }
  }

  void unlock() {
    if (metadata.stateful) {
      busy.lazySet(0);
    }
  }

  /**
   * Writes the last reward into the graph input {@code prev_reward}, which is empty unless the
   * policy reads rewards.
   *
   * @return whether the reward and the state are finite and below the {@linkplain
   *     FloatChecks#MIN_HUGE_MAGNITUDE limit for overflow}
   */
  boolean fillRewardInput(float[] input) {
    if (rewardDue) {
      throw new IllegalStateException(
          "This policy reads the last step's reward. Call reward(r) before each action, or reset()"
              + " for a new episode");
    }
    if (input.length > 0) {
      input[0] = reward;
    }
    return ordinaryState && !FloatChecks.isHuge(reward);
  }

  /**
   * Ends a step by copying the network's next state into the agent. {@code ordinary} may be true
   * only if that state is known to be finite and below the {@linkplain
   * FloatChecks#MIN_HUGE_MAGNITUDE limit for overflow}.
   */
  void endStepByCopyingState(float[] nextState, boolean ordinary) {
    if (metadata.stateful) {
      System.arraycopy(nextState, 0, state, 0, state.length);
      endStep(ordinary);
    }
  }

  /**
   * Ends a step by adopting the array of the next state without a copy, and returns the agent's
   * previous state array for reuse.
   */
  float[] endStepBySwappingState(float[] nextState, boolean ordinary) {
    float[] former = state;
    state = nextState;
    endStep(ordinary);
    return former;
  }

  private void endStep(boolean ordinary) {
    ordinaryState = ordinary;
    episodeBegun = true;
    rewardDue = metadata.readsReward;
  }

  /**
   * Fills the graph input {@code noise} with the next random numbers, and returns their position in
   * the random stream.
   */
  long drawNoise(float[] input) {
    long position = randomPosition.getAndAdd(metadata.noise.stride);
    metadata.noise.fillFromStreamPosition(position, input);
    return position;
  }

  /**
   * Rewinds the random stream to before a failed call drew its noise, unless another thread has
   * drawn since.
   */
  void undoNoiseDraw(long draw) {
    randomPosition.compareAndSet(draw + metadata.noise.stride, draw);
  }

  void setReward(double value) {
    if (!metadata.readsReward) {
      return;
    }
    if (!Float.isFinite((float) value)) {
      throw new IllegalArgumentException(
          "The reward is " + value + ", expected a finite number within the range of a float");
    }
    // Trainers feed a previous reward of 0 at an episode's first step, whatever the episode before
    // it ended with.
    reward = episodeBegun ? (float) value : 0;
    rewardDue = false;
  }

  void reset() {
    if (metadata.stateful) {
      Arrays.fill(state, 0);
      ordinaryState = true;
      reward = 0;
      rewardDue = false;
      episodeBegun = false;
    }
  }

  byte[] toSnapshot() {
    ByteBuffer saved = ByteBuffer.allocate(SNAPSHOT_OVERHEAD_BYTES + state.length * Float.BYTES);
    saved.putInt(SNAPSHOT_FORMAT_VERSION);
    saved.put(metadata.provenance.checksum().getBytes(StandardCharsets.US_ASCII));
    saved.putLong(randomPosition.get()).putFloat(reward);
    saved.put((byte) (rewardDue ? 1 : 0)).put((byte) (episodeBegun ? 1 : 0));
    for (float value : state) {
      saved.putFloat(value);
    }
    return saved.putInt(snapshotCrc(saved.array())).array();
  }

  void restoreSnapshot(byte[] bytes) {
    ByteBuffer saved = ByteBuffer.wrap(bytes);
    if (bytes.length < SNAPSHOT_OVERHEAD_BYTES
        || saved.getInt() != SNAPSHOT_FORMAT_VERSION
        || saved.getInt(bytes.length - Integer.BYTES) != snapshotCrc(bytes)) {
      throw new IllegalArgumentException("The bytes are damaged, or did not come from saveState()");
    }
    byte[] checksum = new byte[MODEL_CHECKSUM_BYTES];
    saved.get(checksum);
    String model = new String(checksum, StandardCharsets.US_ASCII);
    if (!model.equals(metadata.provenance.checksum())
        || bytes.length != SNAPSHOT_OVERHEAD_BYTES + state.length * Float.BYTES) {
      throw new IllegalArgumentException(
          String.format(
              "The state was saved by another model (%s) than %s. Start a new episode instead",
              model, metadata.provenance));
    }
    randomPosition.set(saved.getLong());
    reward = saved.getFloat();
    rewardDue = saved.get() != 0;
    episodeBegun = saved.get() != 0;
    saved.asFloatBuffer().get(state);
    ordinaryState = FloatChecks.areFiniteAndNotHuge(state);
  }

  /** Returns the CRC-32 of a snapshot, leaving out the last four bytes, which store that CRC. */
  private static int snapshotCrc(byte[] saved) {
    CRC32 crc = new CRC32();
    crc.update(saved, 0, saved.length - Integer.BYTES);
    return (int) crc.getValue();
  }
}
