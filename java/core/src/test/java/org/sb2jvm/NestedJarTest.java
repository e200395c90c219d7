package org.sb2jvm;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.jar.JarEntry;
import java.util.jar.JarOutputStream;
import java.util.zip.CRC32;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.loader.launch.LaunchedClassLoader;
import org.springframework.boot.loader.net.protocol.Handlers;
import org.springframework.boot.loader.net.protocol.jar.JarUrl;

/**
 * Tests loading a model from a library jar inside a Spring Boot jar, where no {@code Path} reaches
 * it.
 */
class NestedJarTest {
  private static final String OWNER = ResourceOwner.class.getName().replace('.', '/') + ".class";

  /** Plays the application's class, through whose class loader the test finds the model. */
  static final class ResourceOwner {}

  @EachEngine
  void loadsFromAJarInAJar(Engine engine, @TempDir Path folder) throws Exception {
    Fixture fixture = Fixture.CATEGORICAL;
    Path savedModel = fixture.exportPath(Engine.TENSORFLOW);
    String properties = "assets.extra/sb2jvm.properties";
    Path inner =
        writeUncompressedJar(
            folder.resolve("models.jar"),
            Map.of(
                OWNER,
                Path.of(getClass().getResource("/" + OWNER).toURI()),
                "models/policy.onnx",
                fixture.exportPath(Engine.JAVA),
                "models/policy/saved_model.pb",
                savedModel.resolve("saved_model.pb"),
                "models/policy/" + properties,
                savedModel.resolve(properties)));
    Path outer =
        writeUncompressedJar(folder.resolve("app.jar"), Map.of("BOOT-INF/lib/models.jar", inner));

    Handlers.register();
    URL[] classPath = {JarUrl.create(outer.toFile(), "BOOT-INF/lib/models.jar")};
    String name = engine == Engine.TENSORFLOW ? "/models/policy" : "/models/policy.onnx";
    try (URLClassLoader loader = new LaunchedClassLoader(false, classPath, null);
        Policy policy =
            Policy.loadResource(loader.loadClass(ResourceOwner.class.getName()), name, engine)) {
      fixture.replayAndAssertActions(policy.newRunner());
    }
  }

  /** Writes a jar whose entries are uncompressed, as Spring Boot requires of nested jars. */
  private static Path writeUncompressedJar(Path file, Map<String, Path> entries)
      throws IOException {
    try (JarOutputStream jar = new JarOutputStream(Files.newOutputStream(file))) {
      for (String name : entries.keySet()) {
        byte[] bytes = Files.readAllBytes(entries.get(name));
        CRC32 crc = new CRC32();
        crc.update(bytes);
        JarEntry entry = new JarEntry(name);
        entry.setMethod(JarEntry.STORED);
        entry.setSize(bytes.length);
        entry.setCrc(crc.getValue());
        jar.putNextEntry(entry);
        jar.write(bytes);
      }
    }
    return file;
  }
}
