package shop.toolkit;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.exc.InputCoercionException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.SerializationFeature;
import com.fasterxml.jackson.databind.exc.MismatchedInputException;
import com.github.victools.jsonschema.generator.Option;
import com.github.victools.jsonschema.generator.OptionPreset;
import com.github.victools.jsonschema.generator.SchemaGenerator;
import com.github.victools.jsonschema.generator.SchemaGeneratorConfigBuilder;
import com.github.victools.jsonschema.generator.SchemaVersion;
import com.github.victools.jsonschema.module.jackson.JacksonModule;
import com.github.victools.jsonschema.module.jackson.JacksonOption;
import cortex.tool.v1.DescribeResponse;
import cortex.tool.v1.Run;
import cortex.tool.v1.Tool;
import cortex.tool.v1.VariableType;
import java.io.UncheckedIOException;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;

/** What a tool service offers. Copy this package as it is. */
public final class Tools {
  static final ObjectMapper JSON =
      new ObjectMapper()
          .findAndRegisterModules()
          .disable(SerializationFeature.WRITE_DATES_AS_TIMESTAMPS);

  private static final SchemaGenerator SCHEMAS =
      new SchemaGenerator(
          new SchemaGeneratorConfigBuilder(SchemaVersion.DRAFT_2020_12, OptionPreset.PLAIN_JSON)
              .with(new JacksonModule(JacksonOption.RESPECT_JSONPROPERTY_REQUIRED))
              .with(Option.FORBIDDEN_ADDITIONAL_PROPERTIES_BY_DEFAULT)
              .with(Option.MAP_VALUES_AS_ADDITIONAL_PROPERTIES)
              .build());

  /** A tool's code. Watch {@code io.grpc.Context.current()} to stop when the call is cancelled. */
  public interface Handler<I, O> {
    /** Throw a {@link Refusal} to refuse. Any other exception is logged and stays here. */
    O handle(I input, Run run) throws Exception;
  }

  /** Whose token it is. */
  public record User(String id, Map<String, ?> claims) {}

  final DescribeResponse.Builder manifest = DescribeResponse.newBuilder();
  final Map<String, Handler<String, ?>> handlers = new HashMap<>();
  final Map<String, Function<Run, ?>> variables = new LinkedHashMap<>();
  Function<String, Optional<User>> identify;
  BiFunction<String, JsonNode, Optional<User>> lookUp;
  Consumer<Run> approvalRequested;

  /** Starts a tool's declaration. The description is what the model reads to choose the tool. */
  public static Tool.Builder named(String name, String description) {
    return Tool.newBuilder().setName(name).setDescription(description);
  }

  /** The claims of the user's token, if the gateway verified it. Decide access by these. */
  public static Optional<JsonNode> verifiedClaims(Run run) {
    try {
      return Optional.of(JSON.readTree(run.getClaimsJson())).filter(JsonNode::isObject);
    } catch (JsonProcessingException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** Adds a tool whose schemas come from its input and output classes. */
  public <I, O> Tools tool(
      Tool.Builder tool, Class<I> input, Class<O> output, Handler<I, O> handler) {
    // Any Java handler may return null, so the output's schema allows it.
    var outputSchema = SCHEMAS.generateSchema(output);
    if (outputSchema.path("type").isTextual()) {
      var type = outputSchema.get("type");
      outputSchema.putArray("type").add(type).add("null");
    }
    tool.setInputSchemaJson(SCHEMAS.generateSchema(input).toString());
    manifest.addTools(tool.setOutputSchemaJson(outputSchema.toString()));
    handlers.put(tool.getName(), (json, run) -> handler.handle(read(json, input), run));
    return this;
  }

  /** Adds a value for agents' prompts: a string, a number or a boolean, like its example. */
  public <T> Tools variable(String name, String description, T example, Function<Run, T> resolve) {
    JsonNode json = JSON.valueToTree(example);
    manifest
        .addVariablesBuilder()
        .setName(name)
        .setDescription(description)
        .setType(VariableType.valueOf("VARIABLE_TYPE_" + json.getNodeType()))
        .setExampleJson(json.toString());
    variables.put(name, resolve);
    return this;
  }

  /** Serves Cortex's /verify and the gateway's tool_service resolver. Empty means a bad token. */
  public Tools identifyUsers(Function<String, Optional<User>> identify) {
    manifest.setVerifiesTokens(true).setResolvesUsers(true);
    this.identify = identify;
    return this;
  }

  /** Gives a user's claims as they are now, for MCP and the console. Empty ends their access. */
  public Tools lookUpUsers(Function<String, Optional<User>> lookUp) {
    return lookUpPeople((id, claims) -> lookUp.apply(id));
  }

  /** Likewise where two tenants may have one id: it also gets the claims of the sign-in. */
  public Tools lookUpPeople(BiFunction<String, JsonNode, Optional<User>> lookUp) {
    manifest.setResolvesSubjects(true);
    this.lookUp = lookUp;
    return this;
  }

  /** Is told when a call waits for a person's approval. The event is the run's context JSON. */
  public Tools onApprovalRequested(Consumer<Run> notify) {
    manifest.setReceivesApprovalRequests(true);
    approvalRequested = notify;
    return this;
  }

  private static <I> I read(String json, Class<I> type) throws JsonProcessingException {
    try {
      return JSON.readValue(json, type);
    } catch (JsonProcessingException error) {
      if (error.getCause() instanceof Refusal refusal) {
        throw refusal;
      }
      if (error instanceof MismatchedInputException
          || error.getCause() instanceof InputCoercionException) {
        throw Refusal.invalidRequest(String.format("input: %.300s", error.getOriginalMessage()));
      }
      // The class's own constructor failed, and its message is private.
      throw error;
    }
  }
}
