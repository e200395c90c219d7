package org.sb2jvm;

import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import org.sb2jvm.engine.Program;
import org.sb2jvm.spi.Backend;

/**
 * This is a loaded export of a policy, which any number of agents and threads may share.
 *
 * <pre>{@code
 * try (Policy policy = Policy.load(Paths.get("model.onnx"))) {
 *   PolicyRunner agent = policy.newRunner();
 *   float[] action = agent.getAction(observation);
 * }
 * }</pre>
 *
 * <p>Each {@code load} method throws {@link PolicyException} for anything but a whole, unchanged
 * export. An engine that is named serves every call. Otherwise a SavedModel runs on TensorFlow, and
 * an ONNX file on the Java engine. If {@code sb2jvm-onnxruntime} is on the class path, ONNX Runtime
 * then takes the networks that the Java engine cannot run, and {@linkplain #engineFor the calls
 * that it computes faster}.
 *
 * <p>An overload for doubles or masks otherwise behaves as its form for floats without masks.
 *
 * <p>Serializing writes the export's bytes and the named engine, if any. Deserializing loads them
 * as {@code load} does.
 */
public final class Policy implements AutoCloseable, Serializable {
  private static final long serialVersionUID = 1L;

  final transient Metadata metadata;
  final transient BufferPool pool;
  private final transient ExportContents export;
  private final transient Engine engine;

  /** This is the engine that the caller asked for, or null if the library chose one. */
  private final transient Engine namedEngine;

  /** This moves large batches to ONNX Runtime. It is null unless the library chose Java. */
  private final transient LargeBatchRouter largeBatchRouter;

  Policy(ExportContents export, Engine namedEngine, Engine engine, Backend backend) {
    this.export = export;
    this.namedEngine = namedEngine;
    this.engine = engine;
    metadata = new Metadata(export.keys, backend.inputs(), backend.outputs());
    pool = new BufferPool(backend, metadata);
    boolean mayUseBoth = namedEngine == null && engine == Engine.JAVA;
    largeBatchRouter = mayUseBoth ? newLargeBatchRouter((JavaBackend) backend) : null;
  }

  private LargeBatchRouter newLargeBatchRouter(JavaBackend backend) {
    List<String> inputs = metadata.filterToGraphTensors(CallMode.ACT.inputNames());
    List<String> outputs = metadata.filterToGraphTensors(CallMode.ACT.outputNames());
    int fewestRows =
        EngineRule.minBatchForOnnxRuntime(backend.programForInputsAndOutputs(inputs, outputs));
    return new LargeBatchRouter(fewestRows, export.model, metadata, pool);
  }

  /** Returns whether even the single calls of this policy should move to ONNX Runtime. */
  boolean isFasterOnOnnxRuntime() {
    return largeBatchRouter != null && largeBatchRouter.minLargeBatch == 1;
  }

  /** Loads an ONNX file or a SavedModel folder. */
  public static Policy load(Path path) {
    return PolicyLoader.load(path, null);
  }

  /** Loads an ONNX file or a SavedModel folder, on the given engine. */
  public static Policy load(Path path, Engine engine) {
    return PolicyLoader.load(path, Objects.requireNonNull(engine));
  }

  /** Loads an ONNX file from a stream, which is read to its end and left open. */
  public static Policy load(InputStream stream) {
    return PolicyLoader.load(stream, null);
  }

  /** Loads an ONNX file from a stream, which is left open, on the given engine. */
  public static Policy load(InputStream stream, Engine engine) {
    return PolicyLoader.load(stream, Objects.requireNonNull(engine));
  }

  /** Loads an ONNX file from its bytes, which are copied. */
  public static Policy load(byte[] onnx) {
    return load(new ByteArrayInputStream(onnx));
  }

  /** Loads an ONNX file from its bytes, which are copied, on the given engine. */
  public static Policy load(byte[] onnx, Engine engine) {
    return load(new ByteArrayInputStream(onnx), engine);
  }

  /**
   * Loads an ONNX file or a SavedModel folder from the class path, nested jars included.
   *
   * @param owner a class of the application that holds the resource
   * @param name as for {@link Class#getResourceAsStream}: absolute with a leading slash, else
   *     relative to the owner's package
   */
  public static Policy loadResource(Class<?> owner, String name) {
    return PolicyLoader.load(owner, name, null);
  }

  /** Loads an export {@linkplain #loadResource(Class, String) from a resource}, on that engine. */
  public static Policy loadResource(Class<?> owner, String name, Engine engine) {
    return PolicyLoader.load(owner, name, Objects.requireNonNull(engine));
  }

  /** Returns a runner for one agent, with a random seed. It is cheap, and needs no closing. */
  public PolicyRunner newRunner() {
    return newRunner(randomSeed());
  }

  /** Returns a runner whose sampled actions follow from the seed, on every engine and JVM. */
  public PolicyRunner newRunner(long seed) {
    pool.requireOpen();
    return new PolicyRunner(this, seed, false);
  }

  static long randomSeed() {
    return ThreadLocalRandom.current().nextLong();
  }

  /**
   * Returns a new array with each observation's {@linkplain PolicyRunner#getAction(float[])
   * action}.
   *
   * @throws UnsupportedOperationException if the policy {@linkplain #isStateful has state}
   */
  public float[][] getActions(float[][] observations) {
    return runBatchWithoutAgents(observations, null, null);
  }

  /** Returns each observation's deterministic action, with an action mask for each. */
  public float[][] getActions(float[][] observations, boolean[][] allowed) {
    return runBatchWithoutAgents(observations, requireNonNullBatch(allowed), null);
  }

  /** Returns each observation's deterministic action, from observations of doubles. */
  public float[][] getActions(double[][] observations) {
    return runBatchWithoutAgents(observations, null, null);
  }

  /** Returns each observation's deterministic action, from doubles and action masks. */
  public float[][] getActions(double[][] observations, boolean[][] allowed) {
    return runBatchWithoutAgents(observations, requireNonNullBatch(allowed), null);
  }

  /**
   * Takes one step of each agent, and returns their deterministic actions in a new array.
   *
   * <p>Each agent advances as in {@linkplain PolicyRunner#getAction(float[]) its own call}, up to
   * float rounding, and the same inputs are refused. A call that throws changes no agent.
   *
   * @param agents runners of this policy, each listed once
   * @param observations an observation for each agent, in the same order
   */
  public float[][] getActions(List<PolicyRunner> agents, float[][] observations) {
    return runBatchWithAgents(CallMode.ACT, agents, observations, null, null);
  }

  /** Steps each agent and returns the actions, with an action mask for each agent. */
  public float[][] getActions(
      List<PolicyRunner> agents, float[][] observations, boolean[][] allowed) {
    return runBatchWithAgents(
        CallMode.ACT, agents, observations, requireNonNullBatch(allowed), null);
  }

  /** Steps each agent and returns the actions, from observations of doubles. */
  public float[][] getActions(List<PolicyRunner> agents, double[][] observations) {
    return runBatchWithAgents(CallMode.ACT, agents, observations, null, null);
  }

  /** Steps each agent and returns the actions, from doubles and action masks. */
  public float[][] getActions(
      List<PolicyRunner> agents, double[][] observations, boolean[][] allowed) {
    return runBatchWithAgents(
        CallMode.ACT, agents, observations, requireNonNullBatch(allowed), null);
  }

  /**
   * Writes each observation's deterministic action into its row of {@code actions}, as {@link
   * #getActions(float[][])} computes it. Once warm, the Java engine allocates nothing. A call that
   * throws writes nothing.
   */
  public void getActionsInto(float[][] observations, float[][] actions) {
    runBatchWithoutAgents(observations, null, requireNonNullBatch(actions));
  }

  /** Writes each observation's action into {@code actions}, with an action mask for each. */
  public void getActionsInto(float[][] observations, boolean[][] allowed, float[][] actions) {
    runBatchWithoutAgents(observations, requireNonNullBatch(allowed), requireNonNullBatch(actions));
  }

  /** Writes each observation's action into {@code actions}, from observations of doubles. */
  public void getActionsInto(double[][] observations, float[][] actions) {
    runBatchWithoutAgents(observations, null, requireNonNullBatch(actions));
  }

  /** Writes each observation's action into {@code actions}, from doubles and action masks. */
  public void getActionsInto(double[][] observations, boolean[][] allowed, float[][] actions) {
    runBatchWithoutAgents(observations, requireNonNullBatch(allowed), requireNonNullBatch(actions));
  }

  /**
   * Steps each agent as {@link #getActions(List, float[][])} does, and writes each action into its
   * row of {@code actions}. Once warm, the Java engine allocates nothing. A call that throws writes
   * nothing.
   */
  public void getActionsInto(List<PolicyRunner> agents, float[][] observations, float[][] actions) {
    runBatchWithAgents(CallMode.ACT, agents, observations, null, requireNonNullBatch(actions));
  }

  /** Steps each agent and fills {@code actions}, with an action mask for each agent. */
  public void getActionsInto(
      List<PolicyRunner> agents, float[][] observations, boolean[][] allowed, float[][] actions) {
    runBatchWithAgents(
        CallMode.ACT,
        agents,
        observations,
        requireNonNullBatch(allowed),
        requireNonNullBatch(actions));
  }

  /** Steps each agent and fills {@code actions}, from observations of doubles. */
  public void getActionsInto(
      List<PolicyRunner> agents, double[][] observations, float[][] actions) {
    runBatchWithAgents(CallMode.ACT, agents, observations, null, requireNonNullBatch(actions));
  }

  /** Steps each agent and fills {@code actions}, from doubles and action masks. */
  public void getActionsInto(
      List<PolicyRunner> agents, double[][] observations, boolean[][] allowed, float[][] actions) {
    runBatchWithAgents(
        CallMode.ACT,
        agents,
        observations,
        requireNonNullBatch(allowed),
        requireNonNullBatch(actions));
  }

  /**
   * Steps each agent as {@link #getActions(List, float[][])} does, but returns actions that are
   * {@linkplain PolicyRunner#sampleAction(float[]) sampled} from each agent's own random stream.
   *
   * @throws UnsupportedOperationException unless the policy {@linkplain #canSample can sample}
   */
  public float[][] sampleActions(List<PolicyRunner> agents, float[][] observations) {
    return runBatchWithAgents(CallMode.SAMPLE, agents, observations, null, null);
  }

  /** Steps each agent and returns sampled actions, with an action mask for each agent. */
  public float[][] sampleActions(
      List<PolicyRunner> agents, float[][] observations, boolean[][] allowed) {
    return runBatchWithAgents(
        CallMode.SAMPLE, agents, observations, requireNonNullBatch(allowed), null);
  }

  /** Steps each agent and returns sampled actions, from observations of doubles. */
  public float[][] sampleActions(List<PolicyRunner> agents, double[][] observations) {
    return runBatchWithAgents(CallMode.SAMPLE, agents, observations, null, null);
  }

  /** Steps each agent and returns sampled actions, from doubles and action masks. */
  public float[][] sampleActions(
      List<PolicyRunner> agents, double[][] observations, boolean[][] allowed) {
    return runBatchWithAgents(
        CallMode.SAMPLE, agents, observations, requireNonNullBatch(allowed), null);
  }

  private static boolean[][] requireNonNullBatch(boolean[][] allowed) {
    return Objects.requireNonNull(allowed, "The masks are null");
  }

  private static float[][] requireNonNullBatch(float[][] actions) {
    return Objects.requireNonNull(actions, "The action arrays are null");
  }

  private float[][] runBatchWithoutAgents(
      Object[] observations, boolean[][] allowed, float[][] actions) {
    if (metadata.stateful) {
      throw new UnsupportedOperationException(
          "This policy has state, so each observation needs its agent. Make the agents with"
              + " newRunner(), and call getActions(agents, observations)");
    }
    return runBatch(CallMode.ACT, null, observations, allowed, actions);
  }

  private float[][] runBatchWithAgents(
      CallMode mode,
      List<PolicyRunner> agents,
      Object[] observations,
      boolean[][] allowed,
      float[][] actions) {
    Objects.requireNonNull(agents, "The list of agents is null");
    if (mode == CallMode.SAMPLE) {
      metadata.requireSampling();
    }
    return runBatch(mode, agents, observations, allowed, actions);
  }

  private float[][] runBatch(
      CallMode mode,
      List<PolicyRunner> agents,
      Object[] observations,
      boolean[][] allowed,
      float[][] actions) {
    Objects.requireNonNull(observations, "The observations are null");
    BufferPool serving = poolForBatchSize(observations.length);
    CallBuffers buffers = serving.acquire(mode);
    try {
      return buffers.reusableBatchCall().computeActions(agents, observations, allowed, actions);
    } finally {
      serving.release(buffers);
    }
  }

  private BufferPool poolForBatchSize(int batchSize) {
    return largeBatchRouter == null ? pool : largeBatchRouter.poolForBatchSize(batchSize);
  }

  /** Returns a new builder, which lays out a Dict or Tuple observation by its fields' names. */
  public ObservationBuilder newObservationBuilder() {
    return new ObservationBuilder(metadata.observationSpace);
  }

  /** Returns the observation space, which describes the flat observation array. */
  public Space observationSpace() {
    return metadata.observationSpace;
  }

  /** Returns the action space, which describes the flat action array. */
  public Space actionSpace() {
    return metadata.actionSpace;
  }

  /** Returns the length of the action mask that callers pass, or 0 if the policy takes no mask. */
  public int maskSize() {
    return metadata.maskValidator.size;
  }

  /** Returns whether an action depends on the episode's earlier steps. */
  public boolean isStateful() {
    return metadata.stateful;
  }

  /** Returns whether {@link PolicyRunner#reward} must be called between steps. */
  public boolean readsReward() {
    return metadata.readsReward;
  }

  /** Returns whether the policy was exported with {@code --sampling}. */
  public boolean canSample() {
    return metadata.noise.size > 0;
  }

  /**
   * Returns the engine for single observations. A batch may use {@linkplain #engineFor another}.
   */
  public Engine engine() {
    return engine;
  }

  /**
   * Returns the engine that serves a batch of that many observations.
   *
   * <p>The choice follows from the network's shapes, the batch's size and the {@link #kernels}, and
   * never from timing. The first large batch starts ONNX Runtime, which takes a moment. So does
   * this call for such a size, because the answer is {@link Engine#JAVA} if the start fails.
   *
   * @throws IllegalArgumentException if the size is negative
   * @throws IllegalStateException if the policy is closed
   */
  public Engine engineFor(int batchSize) {
    if (batchSize < 0) {
      throw new IllegalArgumentException("The batch size is " + batchSize + ", expected 0 or more");
    }
    pool.requireOpen();
    return poolForBatchSize(batchSize) == pool ? engine : Engine.ONNX_RUNTIME;
  }

  /** Returns which inner loops (plain, Vector API or native) compute single calls in this JVM. */
  public Kernels kernels() {
    if (engine != Engine.JAVA) {
      return Kernels.NATIVE;
    }
    return Program.kernels().equals("vector") ? Kernels.VECTOR : Kernels.PLAIN;
  }

  /** Returns where the policy came from: its trainer, algorithm and checkpoint. */
  public Provenance provenance() {
    return metadata.provenance;
  }

  /**
   * Returns whether the export stores observations and actions to replay, as it does if it was
   * checked when it was written.
   */
  public boolean hasSelfTest() {
    return metadata.selfTest != null;
  }

  /**
   * Replays the stored observations on this machine, in single calls, and compares the actions with
   * those stored at export. A discrete entry must be equal, and a continuous entry within {@code
   * 1e-5 + 1e-4 * size}. The size is the entry's largest magnitude in the stored actions, and at
   * least the smaller of 1 and half its bounds' distance.
   *
   * @return the number of steps replayed
   * @throws PolicyException at the first step that differs
   * @throws UnsupportedOperationException unless the export {@linkplain #hasSelfTest stores such
   *     actions}
   */
  public int selfTest() {
    if (!hasSelfTest()) {
      throw new UnsupportedOperationException(
          "This export stores no self-test. Export it with --python or --against,"
              + " or export the live model");
    }
    return metadata.selfTest.replayAndCompare(this);
  }

  /**
   * Returns a new check, which tells whether an environment's observations look like those of
   * training.
   */
  public ObservationCheck newObservationCheck() {
    return new ObservationCheck(metadata.observationSpace, export.keys);
  }

  /**
   * Checks that code written for this policy can call the other policy: the spaces have the same
   * fields, order and bounds, and both agree on masks, on having state and on reading the reward.
   * If this policy can sample or has a self-test, so must the other. Saved agent states never carry
   * over to another policy.
   *
   * @throws IllegalArgumentException with the first difference
   */
  public void requireCompatible(Policy other) {
    PolicyCompatibility.requireCompatible(metadata, other.metadata);
  }

  /**
   * Waits for running calls, then frees the engine's memory. Later calls to the policy or its
   * runners throw {@link IllegalStateException}. Closing again does nothing.
   */
  @Override
  public void close() {
    pool.close();
    if (largeBatchRouter != null) {
      largeBatchRouter.close();
    }
  }

  @Override
  public String toString() {
    return provenance() + " on " + engine + ": " + observationSpace() + " -> " + actionSpace();
  }

  private Object writeReplace() {
    return new Serialized(export, namedEngine);
  }

  private static final class Serialized implements Serializable {
    private static final long serialVersionUID = 1L;

    private final byte[] model;
    private final byte[] properties;

    /**
     * This is the engine on which to load the deserialized policy, or null to let the library
     * choose.
     */
    private final Engine engine;

    Serialized(ExportContents export, Engine engine) {
      model = export.model;
      properties = export.properties;
      this.engine = engine;
    }

    private Object readResolve() {
      return PolicyLoader.load(model, properties, engine);
    }
  }
}
