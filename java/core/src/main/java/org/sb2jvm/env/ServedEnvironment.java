package org.sb2jvm.env;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import org.sb2jvm.Field;

/**
 * Wraps one instance of the simulator that Python steps. It keeps a binary record for each agent,
 * which Python reads as a NumPy record: see {@code sb2jvm/environments/java/records.py}.
 */
final class ServedEnvironment {
  // These are byte offsets in the record that Python reads for each agent. The record starts with
  // the reward, as a double, and the observation's fields follow the mask.
  private static final int TERMINATED_OFFSET = 8;
  private static final int TRUNCATED_OFFSET = 9;
  private static final int IS_ACTIVE_OFFSET = 10;
  private static final int HAS_MASK_OFFSET = 11;
  private static final int MASK_OFFSET = 12;

  private static volatile boolean warnedOfMask;

  final CheckedEnvironment environment;

  /**
   * This buffer holds each agent's latest reward, flags, mask and observation, for Python. An agent
   * whose episode has ended keeps its last observation.
   */
  final ByteBuffer records;

  /**
   * These are copies of the final results of the agents whose episode the last step ended, taken
   * before an automatic reset overwrites them.
   */
  final List<byte[]> finalRecords = new ArrayList<>();

  private final int[] recordStarts;
  private final float[][] actions;
  private SplittableRandom seeds = new SplittableRandom();

  ServedEnvironment(CheckedEnvironment environment) {
    this.environment = environment;
    int agents = environment.checkedAgents.size();
    actions = new float[agents][];
    recordStarts = new int[agents + 1];
    for (int i = 0; i < agents; i++) {
      recordStarts[i + 1] = recordStarts[i] + agentRecordBytes(environment.checkedAgents.get(i));
    }
    records = ByteBuffer.allocate(recordStarts[agents]).order(ByteOrder.LITTLE_ENDIAN);
  }

  /**
   * Starts an episode with the given seed. A negative seed means that the seed is drawn from a
   * generator, which the last explicit seed started.
   */
  void reset(long seed) {
    finalRecords.clear();
    if (seed >= 0) {
      seeds = new SplittableRandom(seed);
    }
    startEpisode(seed >= 0 ? seed : nextEpisodeSeed());
  }

  private long nextEpisodeSeed() {
    return seeds.nextLong() >>> 1;
  }

  private void startEpisode(long seed) {
    environment.reset(seed);
    for (int i = 0; i < actions.length; i++) {
      writeMaskAndObservation(environment.checkedAgents.get(i), recordStarts[i]);
    }
  }

  /**
   * Reads an action for each agent from Python's request, and keeps the actions of the active
   * agents for the next step.
   */
  void readActions(ByteBuffer request) {
    if (!environment.isEpisodeRunning()) {
      throw new SimulatorContractException("The episode is over. Call reset() before step()");
    }
    for (int i = 0; i < actions.length; i++) {
      CheckedAgent checkedAgent = environment.checkedAgents.get(i);
      float[] action = new float[checkedAgent.actionSpace.size()];
      for (int entry = 0; entry < action.length; entry++) {
        action[entry] = request.getFloat();
      }
      actions[i] = null;
      if (checkedAgent.isActiveInEpisode()) {
        checkedAgent.requireValidAction(action);
        actions[i] = action;
      }
    }
  }

  /**
   * Steps the simulator with the actions last read, and writes each agent's results. With {@code
   * autoReset}, an episode that ends is followed by a new one.
   */
  void step(boolean autoReset) {
    finalRecords.clear();
    stepSimulator();
    for (int i = 0; i < actions.length; i++) {
      CheckedAgent checkedAgent = environment.checkedAgents.get(i);
      int start = recordStarts[i];
      boolean acted = actions[i] != null;
      records.putDouble(start, acted ? checkedAgent.step.reward() : 0);
      records.put(start + TERMINATED_OFFSET, toByte(acted && checkedAgent.step.terminated()));
      records.put(start + TRUNCATED_OFFSET, toByte(acted && checkedAgent.step.truncated()));
      if (acted || checkedAgent.isActiveInEpisode()) {
        writeMaskAndObservation(checkedAgent, start);
      }
      if (autoReset && acted && checkedAgent.step.done()) {
        finalRecords.add(Arrays.copyOfRange(records.array(), start, recordStarts[i + 1]));
      }
    }
    if (autoReset && !environment.isEpisodeRunning()) {
      startEpisode(nextEpisodeSeed());
    }
  }

  /**
   * Steps the simulator. If it throws for an action that its own mask forbids, only the episode
   * ends, as in PettingZoo's {@code TerminateIllegalWrapper}, because the RL libraries' environment
   * checkers ignore masks.
   */
  private void stepSimulator() {
    Map<String, float[]> byAgent = new LinkedHashMap<>();
    boolean allowed = true;
    for (int i = 0; i < actions.length; i++) {
      if (actions[i] != null) {
        CheckedAgent checkedAgent = environment.checkedAgents.get(i);
        byAgent.put(checkedAgent.name, actions[i]);
        allowed &= checkedAgent.maskAllowsAction(actions[i]);
      }
    }
    try {
      environment.step(byAgent);
    } catch (RuntimeException e) {
      if (allowed || e instanceof SimulatorContractException) {
        throw e;
      }
      warnOnceOfForbiddenAction(e);
      environment.terminateActiveAgents();
    }
  }

  private static void warnOnceOfForbiddenAction(RuntimeException thrown) {
    if (!warnedOfMask) {
      warnedOfMask = true;
      System.err.println(
          "sb2jvm: An action that the mask forbids made the simulator throw "
              + thrown
              + ". Each such action ends its episode. A checker does this; to train, use an"
              + " algorithm that reads masks, such as MaskablePPO.");
    }
  }

  /**
   * Writes an agent's action mask and observation into the record that Python reads. The
   * observation is left out if the agent has had none yet.
   */
  private void writeMaskAndObservation(CheckedAgent checkedAgent, int start) {
    records.put(start + IS_ACTIVE_OFFSET, toByte(checkedAgent.isActiveInEpisode()));
    records.put(start + HAS_MASK_OFFSET, toByte(checkedAgent.mask != null));
    int position = start + MASK_OFFSET;
    for (int i = 0; i < checkedAgent.maskSize; i++) {
      records.put(position++, toByte(checkedAgent.mask == null || checkedAgent.mask[i]));
    }
    if (checkedAgent.step == null) {
      return;
    }
    for (Field field : checkedAgent.observationSpace.fields()) {
      writeObservationField(field, checkedAgent.step.observation(), position);
      position += field.size() * bytesPerNumber(field);
    }
  }

  private void writeObservationField(Field field, double[] observation, int position) {
    int offset = field.offset();
    int size = field.size();
    int width = bytesPerNumber(field);
    if (width == 1) {
      byte[] bytes = records.array();
      for (int i = 0; i < size; i++) {
        bytes[position + i] = (byte) observation[offset + i];
      }
    } else if (width == Float.BYTES) {
      for (int i = 0; i < size; i++) {
        records.putFloat(position + i * Float.BYTES, (float) observation[offset + i]);
      }
    } else if (field.kind() == Field.Kind.BOX) {
      for (int i = 0; i < size; i++) {
        records.putDouble(position + i * Double.BYTES, observation[offset + i]);
      }
    } else {
      for (int i = 0; i < size; i++) {
        records.putLong(position + i * Long.BYTES, (long) observation[offset + i]);
      }
    }
  }

  private static int agentRecordBytes(CheckedAgent checkedAgent) {
    int size = MASK_OFFSET + checkedAgent.maskSize;
    for (Field field : checkedAgent.observationSpace.fields()) {
      size += field.size() * bytesPerNumber(field);
    }
    return size;
  }

  private static int bytesPerNumber(Field field) {
    switch (field.dtype()) {
      case "int8":
      case "uint8":
        return 1;
      case "float32":
        return Float.BYTES;
      default:
        return Long.BYTES;
    }
  }

  private static byte toByte(boolean flag) {
    return (byte) (flag ? 1 : 0);
  }
}
