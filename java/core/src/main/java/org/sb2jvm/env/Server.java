package org.sb2jvm.env;

import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.reflect.InvocationTargetException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.IntConsumer;
import org.sb2jvm.ObservationCheck;
import org.sb2jvm.ObservationFinding;
import org.sb2jvm.Policy;

/**
 * This is the main class of the JVM that Python starts to run a Java simulator. It answers each
 * request with one reply. Its client is {@code sb2jvm/environments/java/process.py}, which always
 * starts the server of its own version.
 */
final class Server {
  /**
   * Lists the kinds of request that Python sends, in the order of Python's {@code Request} enum.
   */
  private enum Request {
    OPEN,
    RESET,
    STEP,
    STEP_AND_RESET,
    LOAD_POLICY,
    PLAY_EPISODE,
    FINDINGS,
    CLOSE
  }

  // Each reply to Python starts with one of these status codes.
  private static final int STATUS_DONE = 0;
  private static final int STATUS_FAILED = 1;
  private static final int STATUS_CLASS_NOT_FOUND = 2;

  private final List<ServedEnvironment> instances = new ArrayList<>();

  /** This thread pool steps the simulator instances. It is null if the main thread steps them. */
  private ExecutorService pool;

  private Evaluation evaluation;
  private ObservationCheck check;

  private Server() {}

  public static void main(String[] args) throws ReflectiveOperationException {
    Server server = new Server();
    try {
      server.serveRequests(new PythonPipes(args[0], args[1], args[2]));
    } catch (IOException e) {
      System.err.println("sb2jvm: Python has gone: " + e.getMessage());
    }
    server.close();
    // The JVM exits explicitly, because the simulator may have left threads running.
    System.exit(0);
  }

  private void serveRequests(PythonPipes pipes) throws IOException {
    Request[] requests = Request.values();
    for (int kind = pipes.readRequestKind(); kind >= 0; kind = pipes.readRequestKind()) {
      ByteBuffer body = pipes.readRequestBody();
      int status = STATUS_DONE;
      List<byte[]> reply;
      try {
        reply = answerRequest(requests[kind], body);
      } catch (Throwable thrown) {
        status = thrown instanceof ClassNotFoundException ? STATUS_CLASS_NOT_FOUND : STATUS_FAILED;
        reply = textReply(describeFailure(thrown));
      }
      pipes.writeReply(status, reply);
    }
  }

  private List<byte[]> answerRequest(Request request, ByteBuffer body) throws Exception {
    switch (request) {
      case OPEN:
        return textReply(createSimulators(body));
      case RESET:
        forEachSimulator(i -> instances.get(i).reset(body.getLong(i * Long.BYTES)));
        return agentStepRecordsReply();
      case STEP:
      case STEP_AND_RESET:
        for (ServedEnvironment instance : instances) {
          instance.readActions(body);
        }
        forEachSimulator(i -> instances.get(i).step(request == Request.STEP_AND_RESET));
        return agentStepRecordsReply();
      case LOAD_POLICY:
        loadPolicyForEvaluation(body);
        return textReply("");
      case PLAY_EPISODE:
        Evaluation.EpisodeResult episode = evaluation.playEpisode(body.getLong());
        return textReply(JsonWriter.jsonArray(episode.meanReturn, episode.length));
      case FINDINGS:
        return textReply(findingsAsJson());
      default:
        close();
        return textReply("");
    }
  }

  /**
   * Creates the simulator instances that Python asks for, and returns their agents' names and
   * spaces as JSON.
   */
  private String createSimulators(ByteBuffer body)
      throws IOException, ReflectiveOperationException {
    SimulatorFactory.requireSameLibraryVersion();
    long count = body.getLong();
    long threads = body.getLong();
    String className = readText(body);
    Map<String, String> config = new LinkedHashMap<>();
    while (body.hasRemaining()) {
      config.put(readText(body), readText(body));
    }
    String agents = null;
    while (instances.size() < count) {
      CheckedEnvironment environment =
          new CheckedEnvironment(SimulatorFactory.createSimulator(className, config));
      String described = JsonWriter.agentsToJson(environment.checkedAgents);
      if (agents != null && !agents.equals(described)) {
        throw new SimulatorContractException(
            "Two of its instances have different agents or spaces");
      }
      agents = described;
      instances.add(new ServedEnvironment(environment));
    }
    if (threads > 1) {
      pool = Executors.newFixedThreadPool((int) threads);
    }
    return agents;
  }

  private void forEachSimulator(IntConsumer task) throws InterruptedException, ExecutionException {
    if (pool == null) {
      for (int i = 0; i < instances.size(); i++) {
        task.accept(i);
      }
      return;
    }
    List<Callable<Object>> tasks = new ArrayList<>();
    for (int i = 0; i < instances.size(); i++) {
      int index = i;
      tasks.add(Executors.callable(() -> task.accept(index)));
    }
    for (Future<Object> result : pool.invokeAll(tasks)) {
      result.get();
    }
  }

  /**
   * Returns each agent's latest binary step record, followed by the final records of the agents
   * whose episode just ended.
   */
  private List<byte[]> agentStepRecordsReply() {
    List<byte[]> parts = new ArrayList<>();
    for (ServedEnvironment instance : instances) {
      parts.add(instance.records.array());
    }
    for (ServedEnvironment instance : instances) {
      parts.addAll(instance.finalRecords);
    }
    return parts;
  }

  private void loadPolicyForEvaluation(ByteBuffer body) {
    Policy policy = Policy.load(Paths.get(readText(body)));
    boolean sample = body.getLong() != 0;
    check = policy.newObservationCheck();
    long maxSteps = body.getLong();
    try {
      evaluation = new Evaluation(policy, instances.get(0).environment, sample, maxSteps, check);
    } catch (IllegalArgumentException spacesDoNotFit) {
      throw new SimulatorContractException(spacesDoNotFit.getMessage());
    }
  }

  private String findingsAsJson() {
    List<String> findings = new ArrayList<>();
    for (ObservationFinding finding : check.findings()) {
      findings.add(JsonWriter.jsonString(finding.toString()));
    }
    return findings.toString();
  }

  private void close() {
    while (!instances.isEmpty()) {
      instances.remove(0).environment.close();
    }
  }

  private static String describeFailure(Throwable thrown) {
    if (thrown instanceof InvocationTargetException || thrown instanceof ExecutionException) {
      return describeFailure(thrown.getCause());
    }
    if (thrown instanceof SimulatorContractException) {
      return thrown.getMessage() + ".";
    }
    StringWriter stack = new StringWriter();
    thrown.printStackTrace(new PrintWriter(stack));
    return stack.toString().trim();
  }

  private static String readText(ByteBuffer body) {
    byte[] bytes = new byte[(int) body.getLong()];
    body.get(bytes);
    return new String(bytes, StandardCharsets.UTF_8);
  }

  private static List<byte[]> textReply(String text) {
    return Collections.singletonList(text.getBytes(StandardCharsets.UTF_8));
  }
}
